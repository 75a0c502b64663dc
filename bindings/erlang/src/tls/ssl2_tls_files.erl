%% @private
%% Reads the files that options name. A file that cannot be read is thrown as `{options, {Name, {Path, Posix}}}'.
-module(ssl2_tls_files).

-export([read/3, reread/2, restore/3, join/2, stamp/1, source/3]).

-include_lib("kernel/include/file.hrl").

-type path() :: file:filename_all() | system.
-opaque t() :: #{path() => {Absolute :: file:filename_all(), ssl2_secret:t(binary())}}.
-export_type([t/0]).

%% A control frame holds 16 MiB.
-define(MAX_BYTES, 15 * 1024 * 1024).
-define(SYSTEM_MAX_AGE, 60000).
-define(RECENT_MAX_AGE, 1000).
-define(SYSTEM_STORES, [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem"
]).

%% `missing' reads those that are not in Known, and `recent' does so through a cache that is a second old at most.
-spec read(missing | recent, ssl2_tls_options:t(), t() | none) -> t().
read(Mode, Options, none) ->
    read(Mode, Options, #{});
read(Mode, Options, Known) ->
    Wanted = maps:from_list([{Path, Name} || {Name, Path} <- paths(Options)]),
    maps:map(fun(Path, Name) -> read_file(Mode, Name, Path, maps:find(Path, Known)) end, Wanted).

%% Reads them anew, from where they were first found. One that cannot be read stays as it was, and gives an error.
-spec reread(ssl2_tls_options:t(), t()) -> {t(), [{options, term()}]}.
reread(Options, Known) ->
    Reread = fun(Path, Name, {Files, Errors}) ->
        try
            {Files#{Path := load(Name, Path, element(1, map_get(Path, Known)))}, Errors}
        catch
            throw:Error -> {Files, [Error | Errors]}
        end
    end,
    maps:fold(Reread, {Known, []}, maps:from_list([{Path, Name} || {Name, Path} <- paths(Options)])).

%% Puts back the old content of the files that these options name.
-spec restore(ssl2_tls_options:t(), Old :: t(), t()) -> t().
restore(Options, Old, Files) ->
    maps:merge(Files, maps:with([Path || {_, Path} <- paths(Options)], Old)).

-spec join(t(), t()) -> t().
join(Files, More) ->
    maps:merge(Files, More).

%% Differs from the last one whenever a file may have changed in between. It reads no content.
-spec stamp(t()) -> term().
stamp(Files) ->
    Now = os:system_time(second),
    erlang:md5(term_to_binary([stamp(Absolute, Now) || {Absolute, _} <- maps:values(Files)])).

%% Its times have whole seconds, so they do not show a second change soon after the first.
stamp(Path, Now) ->
    case file:read_file_info(Path, [raw, {time, posix}]) of
        {ok, #file_info{ctime = Changed}} when abs(Now - Changed) < 2 -> make_ref();
        {ok, #file_info{size = Size, inode = Inode, ctime = Changed}} -> {Size, Inode, Changed};
        {error, _} = Error -> Error
    end.

%% The Source message for a file that has been read.
-spec source(atom(), path(), t()) -> map().
source(Name, Path, Files) ->
    {Absolute, Bytes} = map_get(Path, Files),
    Shown = if Path =:= system -> Absolute; true -> Path end,
    #{option => atom_to_binary(Name), file => shown(Shown), parts => [ssl2_secret:reveal(Bytes)]}.

paths(Options) ->
    Nested = maps:get(certs_keys, Options, []) ++
        [Host || #{sni_hosts := #{} = Hosts} <- [Options], Host <- maps:values(Hosts)],
    [
        {Name, Path}
     || {Name, Overriders} <- [{keyfile, [key, certs_keys]}, {certfile, [cert, certs_keys]}, {cacertfile, [cacerts]}],
        #{Name := Path} <- [Options],
        is_needed(Name, Overriders, Options)
    ] ++ lists:flatmap(fun paths/1, Nested).

%% Beside `cert', a certfile still holds the key if nothing else does.
is_needed(certfile, _, #{cert := _} = Options) ->
    not lists:any(fun(Other) -> is_map_key(Other, Options) end, [key, keyfile, certs_keys]);
is_needed(_, Overriders, Options) ->
    not lists:any(fun(Other) -> is_map_key(Other, Options) end, Overriders).

read_file(_, _, _, {ok, File}) ->
    File;
read_file(_, Name, system, error) ->
    Override = os:getenv("SSL_CERT_FILE", ""),
    ssl2_tls_cache:file({system, Override}, ?SYSTEM_MAX_AGE, fun() -> load_system(Name, Override) end);
read_file(recent, Name, Path, error) ->
    ssl2_tls_cache:file(Path, ?RECENT_MAX_AGE, fun() -> load(Name, Path, absolute(Path)) end);
read_file(missing, Name, Path, error) ->
    load(Name, Path, absolute(Path)).

load_system(Name, "") ->
    [Path | _] = lists:filter(fun filelib:is_regular/1, ?SYSTEM_STORES) ++ ?SYSTEM_STORES,
    load(Name, Path, Path);
load_system(Name, Path) ->
    load(Name, Path, Path).

load(Name, Path, Absolute) ->
    case read_bytes(Absolute) of
        {ok, Bytes} -> {Absolute, ssl2_secret:hide(Bytes)};
        {error, Posix} -> throw({options, {Name, {Path, Posix}}})
    end.

%% Raw, so that connections do not queue at the file server. A device or a pipe could be endless, or never answer.
read_bytes(Path) ->
    case file:read_file_info(Path, [raw, {time, posix}]) of
        {ok, #file_info{type = regular, size = Size}} when Size =< ?MAX_BYTES -> prim_file:read_file(Path);
        {ok, #file_info{type = regular}} -> {error, efbig};
        {ok, #file_info{type = directory}} -> {error, eisdir};
        {ok, _} -> {error, eftype};
        {error, _} = Error -> Error
    end.

absolute(Path) ->
    case filename:pathtype(Path) of
        absolute -> Path;
        _ -> filename:absname(Path)
    end.

shown(Path) when is_binary(Path) -> Path;
shown(Path) -> unicode:characters_to_binary(Path).
