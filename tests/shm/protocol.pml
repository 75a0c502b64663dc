/* One ring with its leases, ready queues and doorbells, as shm/ implements it, on processors that buffer stores.
 *
 * A lost wake-up leaves a side asleep for ever, which Spin reports as an invalid end state. Returned storage is
 * overwritten at once, as its next holder would, so any use of it fails the consumer's assertion.
 * -DFAULT=n leaves out the safeguard with that number. scripts/model expects each of those runs to fail. */

#ifndef FAULT
#define FAULT 0
#endif
#define BYTES 4

#define PRODUCER 0
#define CONSUMER 1
#define OTHER (1 - me)

/* Shared memory. Block 0 holds one byte, and block 1 two. */
#define WRITTEN 0
#define CONSUMED 1
#define WANTS_DATA 2
#define WANTS_CONSUMED 3
#define BLOCK 4
#define BLOCK_START 5
#define QUEUED(lane) (6 + lane)
#define PUSHED(lane) (8 + lane)
#define ASLEEP(lane) (10 + lane)
#define CELL(block, offset) (12 + block + (offset) % (block + 1))
#define WORDS 15
#define NO_BLOCK 2

byte memory[WORDS];
bool rung[2];

/* Each processor's stores reach memory in order, at any later time. Its own loads see them at once. */
chan buffer[2] = [4] of { byte, byte };
byte buffered[2 * WORDS];
byte newest[2 * WORDS];

#define LOAD(word) (buffered[me * WORDS + word] > 0 -> newest[me * WORDS + word] : memory[word])

inline store(word, value) {
  atomic { buffer[me] ! word, value; buffered[me * WORDS + word]++; newest[me * WORDS + word] = value }
}

inline fence(number) { FAULT == number || len(buffer[me]) == 0 }

inline exchange(word, value) { d_step { len(buffer[me]) == 0; old = memory[word]; memory[word] = value } }

proctype write_back(byte me) {
  byte word, value;
end:
  do
  :: d_step {
       buffer[me] ? word, value;
       memory[word] = value;
       buffered[me * WORDS + word]--;
       if
       :: buffered[me * WORDS + word] == 0 -> newest[me * WORDS + word] = 0
       :: else
       fi;
       word = 0; value = 0
     }
  od
}

/* ReadyWriter::push, then wake_reader. */
inline notify() {
  exchange(QUEUED(me), 1);
  if
  :: !old ->
     pushed++;
     store(PUSHED(me), pushed);
     fence(1);
     if
     :: LOAD(ASLEEP(me)) -> exchange(ASLEEP(me), 0); if :: old -> rung[OTHER] = true :: else fi
     :: else
     fi
  :: else
  fi;
  old = 0
}

/* ReadyReader::pop, with prepare_to_sleep and the doorbell while the queue is empty. */
inline await_notification() {
  do
  :: LOAD(PUSHED(OTHER)) != popped -> popped++; exchange(QUEUED(OTHER), 0); old = 0; break
  :: else ->
     store(ASLEEP(OTHER), 1);
     fence(2);
     if
     :: LOAD(PUSHED(OTHER)) == popped -> d_step { rung[me]; rung[me] = false }
     :: else
     fi;
     store(ASLEEP(OTHER), 0)
  od
}

inline return_storage() {
  if
  :: block == 0 -> store(CELL(0, 0), 0)
  :: block == 1 -> store(CELL(1, 0), 0); store(CELL(1, 1), 0)
  :: else
  fi;
  block = NO_BLOCK;
  outgrown = false
}

/* RingWriter. */
proctype producer(byte me) {
  byte written, consumed, start, target, pushed, popped, old;
  byte block = NO_BLOCK;
  bool outgrown;
  do
  :: written == BYTES -> break
  :: written < BYTES ->
     /* A sweep may come at any time. */
     if
     :: block != NO_BLOCK && (FAULT == 7 || LOAD(CONSUMED) == written) -> return_storage()
     :: true
     fi;
     consumed = LOAD(CONSUMED);
     if
     :: consumed == written || block == NO_BLOCK || (FAULT == 8 && outgrown) ->
        if
        :: block != 1 -> return_storage(); block = 1; store(BLOCK, 1)
        :: block == NO_BLOCK -> block = 0; store(BLOCK, 0)
        :: block != NO_BLOCK
        fi;
        outgrown = false;
        start = written;
        store(BLOCK_START, start)
     :: else -> outgrown = outgrown || block == 0
     fi;
     if
     :: !outgrown && written - consumed <= block || written == start ->
        store(CELL(block, written - start), written + 1);
        written++;
        store(WRITTEN, written);
        fence(3);
        if
        :: LOAD(WANTS_DATA) -> exchange(WANTS_DATA, 0); if :: old -> notify() :: else fi
        :: else
        fi
     :: else ->
        target = (outgrown -> written : written - 1);
        store(WANTS_CONSUMED, target);
        fence(4);
        if
        :: LOAD(CONSUMED) < target -> await_notification()
        :: else
        fi;
        target = 0
     fi
  od
}

/* RingReader. */
proctype consumer(byte me) {
  byte written, consumed, block, start, pushed, popped, old;
  do
  :: consumed == BYTES -> break
  :: consumed < written ->
     assert(LOAD(CELL(block, consumed + 2 - start % 2)) == consumed + 1);
     consumed++;
     store(CONSUMED, consumed);
     fence(5);
     old = LOAD(WANTS_CONSUMED);
     if
     :: old != 0 && old <= consumed -> exchange(WANTS_CONSUMED, 0); if :: old -> notify() :: else fi
     :: else -> old = 0
     fi
  :: consumed == written && consumed < BYTES ->
     written = LOAD(WRITTEN);
     if
     :: written > consumed -> block = LOAD(BLOCK); start = LOAD(BLOCK_START)
     :: else ->
        store(WANTS_DATA, 1);
        fence(6);
        if
        :: LOAD(WRITTEN) == consumed -> await_notification()
        :: else
        fi
     fi
  od
}

init {
  atomic { run write_back(PRODUCER); run write_back(CONSUMER); run producer(PRODUCER); run consumer(CONSUMER) }
}
