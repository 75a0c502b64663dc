%% The heap of a link's reader or writer. It has room for a first batch of small packets, and keeps no old ones alive.
-define(LINK_HEAP, {spawn_opt, [{fullsweep_after, 0}, {min_heap_size, 4096}]}).
