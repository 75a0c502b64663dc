%% @private
%% Object code under another module name. A release need not hold the compiler, so the atom table is edited instead.
-module(ssl2_beam).

-export([rename/2]).

%% The module's name is its first atom, so every use of that atom in its instructions changes with it. Both names are
%% shorter than 16 bytes, which keeps each length in one byte.
-spec rename(binary(), module()) -> binary().
rename(Beam, Name) ->
    {ok, _, Chunks} = beam_lib:all_chunks(Beam),
    {_, Atoms} = lists:keyfind("AtU8", 1, Chunks),
    Renamed = replace_first(Atoms, atom_to_binary(Name)),
    {ok, NewBeam} = beam_lib:build_module(lists:keyreplace("AtU8", 1, Chunks, {"AtU8", Renamed})),
    NewBeam.

replace_first(<<Count:32/signed, Size, _:Size/binary, Rest/binary>>, Name) when Count > 0 ->
    <<Count:32, (byte_size(Name)), Name/binary, Rest/binary>>;
%% From OTP 28 on, a negative count says that the lengths are tagged operands.
replace_first(<<Count:32/signed, Size:4, 0:4, _:Size/binary, Rest/binary>>, Name) when byte_size(Name) < 16 ->
    <<Count:32, (byte_size(Name)):4, 0:4, Name/binary, Rest/binary>>.
