%% @private
%% A listener of the module that `cb_info' names. Callers accept on it themselves; the process only keeps the options.
-module(ssl2_cb_listener).
-behaviour(gen_server).

-export([start/4, accept/2, setopts/2, getopts/2, controlling_process/2, close/1, call/3]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, format_status/1]).

-record(state, {
    owner :: reference(),
    options :: ssl2_options:t(),
    shared_config :: ssl2_nif:shared_map() | undefined
}).

-type t() :: ssl2_api:socket().

-spec start(ssl2_transport:callbacks(), ssl2_transport:t(), ssl2_options:t(), ssl2_tls:t()) ->
    {ok, t()} | {error, term()}.
start(Callbacks, Transport, #{api := Api} = Options, Tls) ->
    {ok, Pid} = gen_server:start(?MODULE, {self(), Options}, []),
    case gen_server:call(Pid, {load, Tls}, infinity) of
        ok ->
            {ok, ssl2_api:wrap(Api, {Pid, Callbacks, Transport})};
        {error, _} = Error ->
            _ = ssl2_transport:call(Transport, close, []),
            Error
    end.

-spec accept(t(), timeout()) -> {ok, ssl2_socket:t()} | {error, term()}.
accept(Listener, Timeout) ->
    {_, Callbacks, _} = ssl2_api:unwrap(Listener),
    case call(Listener, accept, [Timeout]) of
        {ok, Accepted} ->
            {ok, Transport} = ssl2_transport:new(Callbacks, Accepted),
            open(Transport, ask(Listener, settings));
        {error, _} = Error ->
            Error
    end.

open(Transport, {ok, Options, Shared}) ->
    {Tls, _} = ssl2_server_config:server(Shared),
    ssl2_upgrade:open(Transport, Options#{server_tls => Tls}, ssl2_deadline:control());
open(Transport, {error, _} = Error) ->
    _ = ssl2_transport:call(Transport, close, []),
    Error.

-spec setopts(t(), term()) -> ok | {error, term()}.
setopts(Listener, Options) ->
    Ask = fun(ForKernel) -> ssl2_transport:kernel_options(transport(Listener), set_options, ForKernel) end,
    Apply = fun(Changes) -> ask(Listener, {change, Changes}) end,
    ssl2_options:change_listener(Listener, Options, fun() -> ask(Listener, options) end, Ask, Apply).

-spec getopts(t(), term()) -> {ok, [tuple()]} | {error, term()}.
getopts(Listener, Names) ->
    case ask(Listener, options) of
        {ok, Options} ->
            Ask = fun(Queries) -> ssl2_transport:kernel_options(transport(Listener), get_options, Queries) end,
            ssl2_options:read(Names, ssl2_options:known(Options), Ask);
        {error, _} = Error ->
            Error
    end.

-spec controlling_process(t(), pid()) -> ok | {error, term()}.
controlling_process(Listener, Owner) ->
    case call(Listener, controlling_process, [Owner]) of
        ok -> ask(Listener, {owner, Owner});
        {error, _} = Error -> Error
    end.

-spec close(t()) -> ok.
close(Listener) ->
    _ = ask(Listener, close),
    _ = call(Listener, close, []),
    ok.

%% Calls a function of the transport's module on its listener.
-spec call(t(), atom(), [term()]) -> term().
call(Listener, Function, Args) ->
    ssl2_transport:call(transport(Listener), Function, Args).

transport(Listener) ->
    element(3, ssl2_api:unwrap(Listener)).

ask(Listener, Request) ->
    try
        gen_server:call(element(1, ssl2_api:unwrap(Listener)), Request, infinity)
    catch
        exit:_ -> {error, closed}
    end.

-spec init({pid(), ssl2_options:t()}) -> {ok, #state{}}.
init({Owner, Options}) ->
    {ok, #state{owner = monitor(process, Owner), options = Options}}.

-spec handle_call(term(), gen_server:from(), #state{}) -> {reply, term(), #state{}} | {stop, normal, term(), #state{}}.
handle_call({load, Tls}, _From, State) ->
    case ssl2_config_owner:start(Tls, in_vm) of
        {ok, _} ->
            receive
                {ssl2_config_owner, renewed, Shared} -> {reply, ok, State#state{shared_config = Shared}}
            end;
        {error, _} = Error ->
            {stop, normal, Error, State}
    end;
handle_call(settings, _From, #state{options = Options, shared_config = Shared} = State) ->
    {reply, {ok, Options, Shared}, State};
handle_call(options, _From, #state{options = Options} = State) ->
    {reply, {ok, Options}, State};
handle_call({change, Changes}, _From, #state{options = Options} = State) ->
    {reply, ok, State#state{options = ssl2_options:merge(Options, Changes)}};
handle_call({owner, Owner}, _From, #state{owner = Old} = State) ->
    demonitor(Old, [flush]),
    {reply, ok, State#state{owner = monitor(process, Owner)}};
handle_call(close, _From, State) ->
    {stop, normal, ok, State}.

-spec handle_cast(term(), #state{}) -> {noreply, #state{}}.
handle_cast(_, State) ->
    {noreply, State}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}} | {stop, normal, #state{}}.
handle_info({'DOWN', Owner, process, _, _}, #state{owner = Owner} = State) ->
    {stop, normal, State};
handle_info({ssl2_config_owner, renewed, Shared}, State) ->
    {noreply, State#state{shared_config = Shared}};
handle_info(_, State) ->
    {noreply, State}.

-spec format_status(ssl2_crash_report:status()) -> ssl2_crash_report:status().
format_status(Status) ->
    ssl2_crash_report:hide_status(Status).
