%% The README and the pages under docs/. A page is named by its path in the checkout.
-module(test_markdown).

-export([pages/0, blocks/1, links/1, anchors/1]).

-define(BLOCK, "^ *```(\\w*)\\n(.*?)^ *```$").

pages() -> ["README.md" | filelib:wildcard("docs/*.md", test_os:root("."))].

%% Each fenced block, as {Language, Text}.
blocks(Page) -> [{Language, Text} || [Language, Text] <- all(read(Page), ?BLOCK, [dotall])].

%% The targets of its links and images.
links(Page) -> lists:append(all(re:replace(prose(Page), "`[^`]*`", "", [global]), "\\]\\(([^)\\s]+)\\)", [])).

%% The fragments that its headings get.
anchors(Page) ->
    [re:replace(re:replace(string:lowercase(Heading), "[^\\w -]", "", [global]), " ", "-", [global, {return, list}])
     || [Heading] <- all(prose(Page), "^#+ (.*)$", [])].

prose(Page) -> re:replace(read(Page), ?BLOCK, "", [global, multiline, dotall]).

read(Page) ->
    {ok, Text} = file:read_file(test_os:root(Page)),
    Text.

all(Text, Pattern, Options) ->
    case re:run(Text, Pattern, [global, multiline, {capture, all_but_first, list} | Options]) of
        {match, Matches} -> Matches;
        nomatch -> []
    end.
