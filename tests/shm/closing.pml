/* Closing a connection, releasing its blocks, and leasing them to a second connection, on both sides of a channel.
 * protocol.pml models the rings themselves, so here a load sees the last store.
 *
 * The first connection moves X in each direction. A block that is free is soon filled with Y by the second, or punched.
 * A reader must see only X, and a connection that was closed in order must deliver everything and then close_notify.
 * -DFAULT=n makes the mistake with that number. scripts/model expects each of those runs to fail. */

#ifndef FAULT
#define FAULT 0
#endif
#define BYTES 2
#define X 1
#define Y 2

/* A lane's one block, and the first connection's ring in it. */
#define CLIENT 0
#define ENGINE 1
typedef Lane { byte cell[BYTES]; bool leased = true; byte written, consumed };
Lane lane[2];
bool end_mark;

mtype = { close_request, close_answer, detach };
chan to_engine = [2] of { mtype, byte };
chan to_client = [1] of { mtype };

/* The VM's side of the first connection. The NIF's mutexes make each step atomic. */
bool output_open = true, reads_ring = true, close_asked;
/* What its peer has seen. */
bool close_notify;

inline put(side) { lane[side].cell[lane[side].written] = X; lane[side].written++ }
inline take(side) { assert(lane[side].cell[lane[side].consumed] == X); lane[side].consumed++ }

/* Outbox::end. */
inline end_output() { output_open = false; end_mark = (FAULT != 13) }

/* Any process may send, receive and close at any time, also after the channel has ended. */
active proctype user() {
end:
  do
  :: d_step { output_open && lane[CLIENT].written < BYTES -> put(CLIENT) }
  :: d_step { reads_ring && lane[ENGINE].consumed < lane[ENGINE].written -> take(ENGINE) }
  :: d_step { output_open -> end_output(); close_asked = true }
  od
}

/* ssl2_closing, and the dispatcher around it. It may end at any point: the application stops, or the VM halts. */
active proctype dispatcher() {
  bool closing;
  do
  :: !closing ->
     d_step { end_output(); close_asked = true };
     reads_ring = (FAULT == 11);
     to_engine ! close_request, lane[CLIENT].written;
     closing = true
  :: to_client ? close_answer -> lane[CLIENT].leased = false; break
  :: output_open = false;
     if
     :: FAULT == 9 -> lane[CLIENT].leased = false
     :: else
     fi;
     break
  od;
  to_engine ! detach, 0
}

/* Connection. */
active proctype worker() {
  bool receiving = true, orderly, ending, answer_due;
  byte last, position;
  do
  :: d_step { receiving && lane[ENGINE].written < BYTES -> put(ENGINE) }
  :: d_step { lane[CLIENT].consumed < lane[CLIENT].written -> take(CLIENT) }
  :: to_engine ? close_request, last ->
     receiving = false; lane[ENGINE].leased = false;
     ending = true; orderly = true; answer_due = true
  :: to_engine ? detach, position ->
     receiving = false;
     if
     :: FAULT == 10 -> lane[ENGINE].leased = false
     :: else
     fi;
     if
     :: !ending -> ending = true; orderly = end_mark; last = lane[CLIENT].written
     :: else
     fi
  :: FAULT == 12 && answer_due -> answer_due = false; to_client ! close_answer
  :: ending && lane[CLIENT].consumed == last -> break
  od;
  close_notify = orderly;
  if
  :: answer_due -> to_client ! close_answer
  :: else
  fi;
  assert(lane[CLIENT].consumed == lane[CLIENT].written);
  assert(close_notify == close_asked)
}

/* Pool: on each side, the second connection leases the block, or a sweep punches it. */
active [2] proctype pool() {
  byte side = _pid % 2;
end:
  !lane[side].leased;
  if
  :: lane[side].leased = true; lane[side].cell[0] = Y; lane[side].cell[1] = Y
  :: d_step { lane[side].cell[0] = 0; lane[side].cell[1] = 0 }
  fi
}
