%% @private
%% Keeps the core (see ssl2_core_sup) running in a VM whose distribution is ssl2's. Distribution and the application
%% start and stop in any order, so the core belongs to neither. The first of them starts it, and the kernel stops it
%% when the VM stops.
-module(ssl2_core).
-behaviour(gen_server).

-export([is_separate/0, start/0, settings/0, adopt/1]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

-type state() :: {Supervisor :: pid(), ssl2_settings:t()}.

%% Whether the core runs here, or will once distribution starts.
-spec is_separate() -> boolean().
is_separate() ->
    Protocols = [Name || {ok, [Names | _]} <- [init:get_argument(proto_dist)], Name <- Names],
    whereis(?MODULE) =/= undefined orelse lists:member("inet_ssl2", Protocols) orelse
        lists:member("inet6_ssl2", Protocols).

%% Does nothing if a core is running. Otherwise it returns once an engine has answered.
-spec start() -> ok | {error, term()}.
start() ->
    case whereis(ssl2_engine) =:= undefined andalso gen_server:start({local, ?MODULE}, ?MODULE, [], []) of
        false -> ok;
        {ok, _} -> ok;
        {error, {already_started, _}} -> ok;
        {error, {shutdown, Reason}} -> {error, Reason};
        {error, _} = Error -> Error
    end.

%% The settings with which the core was started.
-spec settings() -> {ok, ssl2_settings:t()} | {error, ssl2_not_started}.
settings() ->
    try
        gen_server:call(?MODULE, settings, infinity)
    catch
        exit:_ -> {error, ssl2_not_started}
    end.

%% The start function of the core's child specification. It runs in the kernel's supervisor, and links that to the
%% running process.
-spec adopt(pid()) -> {ok, pid()}.
adopt(Core) ->
    link(Core),
    {ok, Core}.

-spec init([]) -> {ok, state()} | {stop, {shutdown, term()}}.
init([]) ->
    process_flag(trap_exit, true),
    %% Leaves the caller's application, which would kill this process when it stops.
    group_leader(whereis(init), self()),
    %% The application's settings cannot be read until it is loaded.
    _ = application:load(ssl2),
    case ssl2_build:is_native() andalso ssl2_build:check_modules() of
        ok -> ssl2_tls_environment:load(), attach(ssl2_settings:read());
        false -> {stop, {shutdown, ssl2_not_built}};
        {error, Reason} -> {stop, {shutdown, Reason}}
    end.

attach({error, Reason}) ->
    {stop, {shutdown, Reason}};
attach({ok, Settings}) ->
    {ok, Supervisor} = ssl2_core_sup:start_link(Settings),
    case ssl2_engine:await_start() of
        ok ->
            Core = self(),
            _ = spawn(fun() -> join_kernel(Core) end),
            {ok, {Supervisor, Settings}};
        {error, Reason} ->
            ok = proc_lib:stop(Supervisor),
            {stop, {shutdown, Reason}}
    end.

%% Makes the core a child of kernel_safe_sup, which stops after every application and lets the core deliver for as long
%% as that takes. That supervisor does not exist yet during boot, so the call to kernel_sup waits until it does.
join_kernel(Core) ->
    _ = supervisor:count_children(kernel_sup),
    Child = #{id => Core, start => {?MODULE, adopt, [Core]}, restart => temporary, shutdown => infinity},
    supervisor:start_child(kernel_safe_sup, Child).

-spec handle_call(settings, gen_server:from(), state()) -> {reply, {ok, ssl2_settings:t()}, state()}.
handle_call(settings, _From, {Supervisor, Settings} = State) ->
    %% This call returns only once any restart of the core's children has finished.
    _ = supervisor:count_children(Supervisor),
    {reply, {ok, Settings}, State}.

-spec handle_cast(term(), state()) -> {noreply, state()}.
handle_cast(_, State) ->
    {noreply, State}.

-spec handle_info(term(), state()) -> {noreply, state()} | {stop, term(), state()}.
handle_info({'EXIT', _, Reason}, State) -> {stop, Reason, State};
handle_info(_, State) -> {noreply, State}.

-spec terminate(term(), state()) -> ok.
terminate(_Reason, {Supervisor, _}) ->
    Monitor = monitor(process, Supervisor),
    exit(Supervisor, shutdown),
    receive
        {'DOWN', Monitor, process, _, _} -> ok
    end.
