%% gen_tcp under another name, so that TLS over it is carried by the VM. Unlike test_transport it has no process.
-module(test_plain_transport).

-export([send/2, setopts/2, getopts/2, getstat/2, peername/1, sockname/1, recv/3, controlling_process/2, shutdown/2,
         close/1]).

send(Socket, Data) -> gen_tcp:send(Socket, Data).
recv(Socket, Length, Timeout) -> gen_tcp:recv(Socket, Length, Timeout).
setopts(Socket, Options) -> inet:setopts(Socket, Options).
getopts(Socket, Names) -> inet:getopts(Socket, Names).
getstat(Socket, Names) -> inet:getstat(Socket, Names).
peername(Socket) -> inet:peername(Socket).
sockname(Socket) -> inet:sockname(Socket).
controlling_process(Socket, Pid) -> gen_tcp:controlling_process(Socket, Pid).
shutdown(Socket, How) -> gen_tcp:shutdown(Socket, How).
close(Socket) -> gen_tcp:close(Socket).
