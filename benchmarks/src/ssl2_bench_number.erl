%% @private
%% Numbers as the tables, charts and labels show them.
-module(ssl2_bench_number).

-export([format/1]).

%% At least three digits, and commas between thousands.
-spec format(number()) -> unicode:chardata().
format(Number) when is_float(Number), abs(Number) < 9.995 -> float_to_list(Number, [{decimals, 2}]);
format(Number) when is_float(Number), abs(Number) < 99.95 -> float_to_list(Number, [{decimals, 1}]);
format(Number) -> re:replace(integer_to_list(round(Number)), "\\d(?=(\\d{3})+$)", "&,", [global, {return, list}]).
