%% As ssl2_face:identity/1, for guards and the data path.
-define(identity(Handle), element(tuple_size(Handle), Handle)).
