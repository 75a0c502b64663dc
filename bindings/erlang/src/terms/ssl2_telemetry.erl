%% @private
%% Events for the `telemetry' library, in a VM that has loaded it. Attaching a handler loads it; nothing here does.
-module(ssl2_telemetry).

-export([is_loaded/0, execute/3]).

-ignore_xref([{telemetry, execute, 3}]).

%% Lets a caller skip building an event that nobody would receive. The library must also have started: a release loads
%% every module long before that, and until then the library logs a warning for each event.
-spec is_loaded() -> boolean().
is_loaded() ->
    erlang:function_exported(telemetry, execute, 3) andalso
        (whereis(telemetry_handler_table) =/= undefined orelse not erlang:module_loaded(telemetry_handler_table)).

%% Emits `[ssl2 | Event]'. The handlers run in the caller.
-spec execute([atom(), ...], Measurements :: map(), Metadata :: map()) -> ok.
execute(Event, Measurements, Metadata) ->
    _ = is_loaded() andalso telemetry:execute([ssl2 | Event], Measurements, Metadata),
    ok.
