%% @private
%% Reads the files that options name. A file that cannot be read is thrown as `{options, {Name, {Path, Posix}}}'.
-module(ssl2_tls_files).

-export([read/3, reread/2, restore/3, join/2, stamp/1, source/3]).

-include_lib("kernel/include/file.hrl").

%% `system' is the system's roots, a `folder' is one of ssl_crl_hash_dir, and `inserted' is what ssl_crl_cache holds.
-type path() :: file:filename_all() | system | {folder, file:filename_all()} | inserted.
-opaque t() :: #{path() => {Absolute :: path(), ssl2_secret:t([binary()])}}.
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

%% Reads the files that are not in Known. In the mode `recent' they may come from a cache that is at most a second old.
-spec read(missing | recent, ssl2_tls_options:t(), t() | none) -> t().
read(Mode, Options, none) ->
    read(Mode, Options, #{});
read(Mode, Options, Known) ->
    Wanted = maps:from_list([{Path, Name} || {Name, Path} <- paths(Options)]),
    maps:map(fun(Path, Name) -> read_file(Mode, Name, Path, maps:find(Path, Known)) end, Wanted).

%% Reads every file again, from the absolute path at which it was first found. A file that cannot be read keeps its old
%% content, and adds an error.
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

%% A digest of the files' metadata, which changes whenever a file may have changed. It reads no content.
-spec stamp(t()) -> term().
stamp(Files) ->
    Now = os:system_time(second),
    erlang:md5(term_to_binary([stamp(Absolute, Now) || {Absolute, _} <- maps:values(Files)])).

stamp(inserted, _) ->
    erlang:phash2(inserted_crls(), 1 bsl 32);
stamp({folder, Folder}, Now) ->
    [stamp(Path, Now) || Path <- [Folder | [File || {ok, Files} <- [crl_files(Folder)], File <- Files]]];
%% A file's times are in whole seconds, and would not show a second change soon after the first. So a file that has just
%% changed gets a stamp that equals no other.
stamp(Path, Now) ->
    case file:read_file_info(Path, [raw, {time, posix}]) of
        {ok, #file_info{ctime = Changed}} when abs(Now - Changed) < 2 -> make_ref();
        {ok, #file_info{size = Size, inode = Inode, ctime = Changed}} -> {Size, Inode, Changed};
        {error, _} = Error -> Error
    end.

%% The Source message for a file that has been read.
-spec source(atom(), path(), t()) -> map().
source(Name, Path, Files) ->
    {Absolute, Parts} = map_get(Path, Files),
    Shown = if Path =:= system -> Absolute; true -> Path end,
    #{option => atom_to_binary(Name), file => shown(Shown), parts => ssl2_secret:reveal(Parts)}.

paths(Options) ->
    Nested = maps:get(certs_keys, Options, []) ++
        [with_cache_to_read(Host) || #{sni_hosts := #{} = Hosts} <- [Options], Host <- maps:values(Hosts)],
    [
        {Name, Path}
     || {Name, Overriders} <- [{keyfile, [key, certs_keys]}, {certfile, [cert, certs_keys]}, {cacertfile, [cacerts]},
                               {crlfile, []}, {crl_cache, []}],
        #{Name := Path} <- [Options],
        is_needed(Name, Overriders, Options)
    ] ++ lists:flatmap(fun paths/1, Nested).

%% The options of `sni_hosts' have no defaults applied yet. Their CRL sources must be listed all the same, or they would
%% not be watched for changes.
with_cache_to_read(#{crl_cache := {folder, _}} = Host) -> Host;
with_cache_to_read(#{crl_check := best_effort} = Host) -> Host#{crl_cache => inserted};
with_cache_to_read(Host) -> maps:remove(crl_cache, Host).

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

load(_, inserted, _) ->
    {inserted, ssl2_secret:hide(inserted_crls())};
load(Name, {folder, Path}, {folder, Absolute} = Folder) ->
    Files = need(Name, Path, crl_files(Absolute)),
    {Folder, ssl2_secret:hide([need(Name, File, read_bytes(File)) || File <- Files])};
load(Name, Path, Absolute) ->
    {Absolute, ssl2_secret:hide([need(Name, Path, read_bytes(Absolute))])}.

need(_, _, {ok, Value}) -> Value;
need(Name, Path, {error, Posix}) -> throw({options, {Name, {Path, Posix}}}).

%% The CRLs in a folder, named as `openssl rehash' does: the hash of the issuer's name, and a serial number.
crl_files(Folder) ->
    case prim_file:list_dir(Folder) of
        {ok, Names} ->
            {ok, [filename:join(Folder, Name) || Name <- lists:sort(Names),
                                                 re:run(Name, "^[0-9a-f]{8}\\.r[0-9]+$", [unicode]) =/= nomatch]};
        {error, _} = Error ->
            Error
    end.

%% Reads ssl_crl_cache's table directly, because that module has no call that lists its CRLs. The table is not a named
%% one, so it is found by its owner.
inserted_crls() ->
    Manager = whereis(ssl_manager),
    lists:usort([Der || Manager =/= undefined, Table <- ets:all(), ets:info(Table, owner) =:= Manager,
                        ets:info(Table, name) =:= ssl_otp_crl_issuer_mapping, {_, Der} <- ets:tab2list(Table)]).

%% Bypasses the file server, so that connections do not queue there. Only regular files are read, because a device or a
%% pipe could be endless, or never answer.
read_bytes(Path) ->
    case file:read_file_info(Path, [raw, {time, posix}]) of
        {ok, #file_info{type = regular, size = Size}} when Size =< ?MAX_BYTES -> prim_file:read_file(Path);
        {ok, #file_info{type = regular}} -> {error, efbig};
        {ok, #file_info{type = directory}} -> {error, eisdir};
        {ok, _} -> {error, eftype};
        {error, _} = Error -> Error
    end.

absolute(inserted) ->
    inserted;
absolute({folder, Path}) ->
    {folder, absolute(Path)};
absolute(Path) ->
    case filename:pathtype(Path) of
        absolute -> Path;
        _ -> filename:absname(Path)
    end.

shown(inserted) -> <<"ssl_crl_cache">>;
shown({folder, Path}) -> shown(Path);
shown(Path) when is_binary(Path) -> Path;
shown(Path) -> unicode:characters_to_binary(Path).
