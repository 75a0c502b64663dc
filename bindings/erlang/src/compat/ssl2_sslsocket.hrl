%% Tells our `sslsocket' tuples from OTP's, in which the third or the last field is always set.
-define(is_our_sslsocket(S),
    (element(1, S) =:= sslsocket andalso element(3, S) =:= undefined andalso element(tuple_size(S), S) =:= undefined)
).
