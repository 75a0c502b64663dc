%% As ssl2_api:unwrap/1, for guards and the data path.
-define(unwrap(Socket), element(tuple_size(Socket), Socket)).
