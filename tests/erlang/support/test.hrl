%% What nearly every suite starts with.
-compile([export_all, nowarn_export_all, nowarn_deprecated_catch]).
-include_lib("stdlib/include/assert.hrl").

-define(config(Key, Config), proplists:get_value(Key, Config)).
-define(LOOPBACK, {127, 0, 0, 1}).
-define(LOOPBACK6, {0, 0, 0, 0, 0, 0, 0, 1}).
-define(MiB, 1048576).
