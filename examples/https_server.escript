#!/usr/bin/env escript
%% An HTTPS server on loopback, with HTTP/2 and HTTP/1.1. It needs Cowboy. Port 0 takes a free port.
%%
%%   ERL_LIBS=build/lib:$(scripts/fetch-test-libraries) examples/https_server.escript 8443 cert.pem key.pem
-module(https_server).
-mode(compile).

-export([main/1, init/2]).

main([Port, CertFile, KeyFile]) ->
    {ok, _} = application:ensure_all_started(cowboy),
    ok = application:start(ssl2),
    Socket = [{ip, {127, 0, 0, 1}}, {port, list_to_integer(Port)}, {certfile, CertFile}, {keyfile, KeyFile}],
    Dispatch = cowboy_router:compile([{'_', [{'_', ?MODULE, []}]}]),
    {ok, _} = ssl2_cowboy:start_tls(https, Socket, #{env => #{dispatch => Dispatch}}),
    io:format("Listening on port ~b~n", [ranch:get_port(https)]),
    timer:sleep(infinity);
main(_) ->
    io:format(standard_error, "usage: https_server.escript PORT CERTFILE KEYFILE~n", []),
    halt(1).

init(Request, State) ->
    Body = io_lib:format("Hello over ~s~n", [cowboy_req:version(Request)]),
    {ok, cowboy_req:reply(200, #{<<"content-type">> => <<"text/plain">>}, Body, Request), State}.
