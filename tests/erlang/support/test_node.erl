%% VMs with TLS distribution. The test's own VM is no node, and calls them as test_vm does.
%%
%%   Vm = test_node:start(#{name => 'a@127.0.0.1', options => test_node:options(Cert), args => Epmd}),
%%   true = test_node:connect(Vm, Other), test_node:exchange(Vm, Other).
%%
%% proto => "inet_tls" replaces inet_ssl2. Without `name' it is no node yet, and without `options' it gets no file of
%% them. `args' and `exec' are test_vm's. The ssl2 application is not started.
-module(test_node).

-export([start/1, arguments/1, options/1, options/3, name/1, connect/2, disconnect/2, exchange/2, await_log/2]).

start(Plan) ->
    Vm = test_vm:start((maps:with([exec], Plan))#{args => arguments(Plan), start => false}),
    test_vm:spawn(Vm, fun() -> test_log:capture(), timer:sleep(infinity) end),
    Vm.

arguments(Plan) ->
    ["-proto_dist", maps:get(proto, Plan, "inet_ssl2"), "-setcookie", "test", "-start_epmd", "false"] ++
        lists:append([[name_flag(atom_to_list(Name)), atom_to_list(Name)] || #{name := Name} <- [Plan]] ++
                     [["-ssl_dist_optfile", file(Options)] || #{options := Options} <- [Plan]]) ++
        maps:get(args, Plan, []).

name_flag(Name) ->
    case lists:member($., Name) orelse lists:member($:, Name) of true -> "-name"; false -> "-sname" end.

file(Text) when is_binary(Text) -> test_certs:write(test_os:temp_dir(), Text);
file(Options) -> file(iolist_to_binary(io_lib:format("~p.~n", [Options]))).

%% Only the files, for a node that relies on the defaults.
options(Cert) -> options(Cert, [], []).
options(#{rootfile := Roots} = Cert, Server, Client) ->
    Files = [{cacertfile, Roots} | test_certs:identity(Cert)],
    [{server, Files ++ Server}, {client, Files ++ Client}].

name(Vm) -> test_vm:call(Vm, erlang, node, []).

connect(Vm, Other) -> test_vm:call(Vm, net_kernel, connect_node, [name(Other)]).

disconnect(Vm, Other) ->
    true = test_vm:call(Vm, erlang, disconnect_node, [name(Other)]),
    test_wait:equal([], fun() -> test_vm:call(Other, erlang, nodes, [connected]) end).

%% Messages of many sizes, from empty to many fragments, go there and back side by side.
exchange(Vm, Other) ->
    Node = name(Other),
    test_vm:call(Vm, fun() ->
        Echo = fun(Size) ->
            Data = rand:bytes(Size),
            {Size, true} = {Size, erpc:call(Node, binary, copy, [Data]) == Data}
        end,
        Sizes = [0, 1, 100, 4096, 16384, 65400, 65536, 300000, 3000000],
        [test_wait:await(Pid) || Pid <- [test_wait:async(fun() -> Echo(Size) end) || Size <- Sizes ++ Sizes]],
        ok
    end).

%% Waits until the node has logged these words.
await_log(Vm, Words) ->
    test_wait:until(fun() ->
        Text = test_vm:call(Vm, fun() ->
            {ok, #{config := Table}} = logger:get_handler_config(test_log),
            test_log:text(Table)
        end),
        string:find(Text, Words) /= nomatch orelse error({expected, Words, got, Text})
    end).
