%% @private
%% Keeps a term out of logs and crash reports, which print a fun without what it closes over.
%% A fun breaks when the code that made it is purged, so this module holds nothing else and should never change.
-module(ssl2_secret).

-export([hide/1, reveal/1]).

-opaque t(Term) :: fun(() -> Term).
-export_type([t/1]).

-spec hide(Term) -> t(Term).
hide(Term) -> fun() -> Term end.

-spec reveal(t(Term)) -> Term.
reveal(Secret) -> Secret().
