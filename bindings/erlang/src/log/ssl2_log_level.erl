%% @private
%% Which reports a connection makes. As with `ssl', the option `log_level' decides, and without it the level that
%% `logger' has for the application, or else `notice'. The primary level alone never asks for more than that.
-module(ssl2_log_level).

-export([create_table/0, new/1, module/1, allows/2, traces/1]).

-opaque t() :: {ssl2 | ssl, logger:level() | none | all | default}.
-export_type([t/0]).

%% No module has this name, so `logger' applies its primary level to it.
-define(PRIMARY, ssl2_primary_level).

%% The calling process owns the table.
-spec create_table() -> ok.
create_table() ->
    ?MODULE = ets:new(?MODULE, [named_table, public, {read_concurrency, true}]),
    ok.

-spec new(ssl2_tls:t()) -> t().
new(Tls) ->
    Given =
        case ssl2_tls:options(Tls) of
            #{log_level := Level} -> Level;
            #{log_alert := true} -> notice;
            #{log_alert := false} -> none;
            _ -> default
        end,
    {ssl2_tls:api(Tls), Given}.

%% The module whose level in `logger' applies to the connection.
-spec module(t()) -> ssl2 | ssl.
module({Module, _}) -> Module.

-spec allows(notice | info | debug, t()) -> boolean().
allows(notice, {Module, default}) -> logger:allow(notice, Module);
allows(Level, {Module, default}) ->
    logger:allow(Level, Module) andalso (not logger:allow(Level, ?PRIMARY) orelse has_own_level(Module));
allows(Level, {Module, Given}) -> logger:compare_levels(Given, Level) =/= gt andalso logger:allow(Level, Module).

%% Whether to trace the handshake. If the option `log_level' asks for that, `logger' need not be set to `debug' too.
-spec traces(t()) -> boolean().
traces({_, default} = Default) -> allows(debug, Default);
traces({_, Given}) -> Given =:= debug orelse Given =:= all.

%% The answer is cached for a second, because `logger' scans every persistent term to give it.
has_own_level(Module) ->
    Now = erlang:monotonic_time(second),
    try
        case ets:lookup(?MODULE, Module) of
            [{_, Now, Known}] ->
                Known;
            _ ->
                Has = logger:get_module_level(Module) =/= [],
                ets:insert(?MODULE, {Module, Now, Has}) andalso Has
        end
    catch
        error:badarg -> false
    end.
