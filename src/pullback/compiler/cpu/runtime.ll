; The native runtime: it runs a schedule, and shares kernels out among threads.
; runtime.py fills in the placeholders, and describes the schedule.

; A frame is the state of one call: a status with two details, the work left before the next look
; for Ctrl-C, a stack for saved values with its height and its room in bytes, and then the slots.
%Frame = type { i64, i64, i64, i64, ptr, i64, i64, [0 x i64] }
; An entrance is the same for every call: the schedule, the pool, the number of arrays passed, and
; how far from the frame the temporaries and the scratch space lie.
%Entrance = type { ptr, ptr, i64, i64, i64 }
; A seat is one thread's chunks, as (end << 32 | next), its sleep flag and its lock. A pool is the
; job, a count of the chunks done, and a flag for being in use, each on its own cache line.
%Seat = type { i64, i64, ptr, [13 x i64] }
%Pool = type { i64, i64, [14 x i64], ptr, ptr, [14 x i64], i64, [15 x i64], i64, [15 x i64], [0 x %Seat] }

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyLong_FromVoidPtr(ptr)
declare void @Py_DecRef(ptr)
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare ptr @PyMem_RawRealloc(ptr, i64)
declare void @PyMem_RawFree(ptr)
declare ptr @PyErr_NoMemory()
declare ptr @PyErr_Occurred()
declare ptr @PyLong_FromLongLong(i64)
declare i32 @yield_processor()
@pullback_float = external global i8
@pullback_tuple = external global i8
@pullback_ndarray = external global i8

; A built-in function of an arena and a tuple, whose `self` is an array that holds an entrance. It
; reads each array's address out of the array object itself, and takes a Python float for a 0-d
; array. It returns the status, unless an exception is set.
define ptr @enter(ptr %self, ptr %given, i64 %two) {
start:
  %entrance.at = getelementptr i8, ptr %self, i64 $object_header
  %entrance = load ptr, ptr %entrance.at
  %count.at = getelementptr %Entrance, ptr %entrance, i64 0, i32 2
  %count = load i64, ptr %count.at
  %arena = load ptr, ptr %given
  %frame.at = getelementptr i8, ptr %arena, i64 $object_header
  %frame = load ptr, ptr %frame.at
  %slots = getelementptr %Frame, ptr %frame, i64 0, i32 7
  %tuple.at = getelementptr ptr, ptr %given, i64 1
  %tuple = load ptr, ptr %tuple.at
  %items = getelementptr i8, ptr %tuple, i64 $tuple_items
  %length.at = getelementptr i8, ptr %tuple, i64 $object_header
  %kind.at = getelementptr ptr, ptr %length.at, i64 -1
  %kind = load ptr, ptr %kind.at
  %is.tuple = icmp eq ptr %kind, @pullback_tuple
  br i1 %is.tuple, label %measure, label %refuse
measure:
  %length = load i64, ptr %length.at
  %fits = icmp eq i64 %length, %count
  br i1 %fits, label %next, label %refuse
next:
  %i = phi i64 [0, %measure], [%i.next, %bind]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %look, label %go
look:
  %item.at = getelementptr ptr, ptr %items, i64 %i
  %item = load ptr, ptr %item.at
  %fields = getelementptr i8, ptr %item, i64 $object_header
  %type.p = getelementptr i64, ptr %fields, i64 -1
  %type = load ptr, ptr %type.p
  %is.array = icmp eq ptr %type, @pullback_ndarray
  br i1 %is.array, label %layout, label %other
other:
  %number = ptrtoint ptr %fields to i64
  %is.float = icmp eq ptr %type, @pullback_float
  br i1 %is.float, label %bind, label %refuse
layout:
  %data.p = getelementptr i64, ptr %fields, i64 0
  %data = load i64, ptr %data.p
  %flags.p = getelementptr i64, ptr %fields, i64 6
  %flags = load i64, ptr %flags.p
  %wanted = and i64 %flags, 257 ; C-contiguous and aligned
  %is.plain = icmp eq i64 %wanted, 257
  br i1 %is.plain, label %bind, label %refuse
bind:
  %address = phi i64 [%data, %layout], [%number, %other]
  %i.next = add i64 %i, 1
  %slot = getelementptr i64, ptr %slots, i64 %i.next
  store i64 %address, ptr %slot
  br label %next
refuse:
  %refusal = call ptr @PyLong_FromLongLong(i64 $bad_layout)
  ret ptr %refusal
go:
  store [7 x i64] [i64 0, i64 0, i64 0, i64 $poll_interval, i64 0, i64 0, i64 0], ptr %frame
  store i64 0, ptr %slots
  %last.slot = getelementptr i64, ptr %slots, i64 %count
  %temporaries.p = getelementptr %Entrance, ptr %entrance, i64 0, i32 3
  %temporaries.offset = load i64, ptr %temporaries.p
  %temporaries = getelementptr i8, ptr %frame, i64 %temporaries.offset
  %temporaries.slot = getelementptr i64, ptr %last.slot, i64 1
  store ptr %temporaries, ptr %temporaries.slot
  %scratch.p = getelementptr %Entrance, ptr %entrance, i64 0, i32 4
  %scratch.offset = load i64, ptr %scratch.p
  %scratch = getelementptr i8, ptr %frame, i64 %scratch.offset
  %scratch.slot = getelementptr i64, ptr %last.slot, i64 2
  store ptr %scratch, ptr %scratch.slot
  %schedule = load ptr, ptr %entrance
  %pool.at = getelementptr %Entrance, ptr %entrance, i64 0, i32 1
  %pool = load ptr, ptr %pool.at
  %state = call ptr @PyEval_SaveThread()
  call void @run(ptr %frame, ptr %schedule, ptr %slots, ptr %pool)
  call void @PyEval_RestoreThread(ptr %state)
  %status = load i64, ptr %frame
  %stack.at = getelementptr %Frame, ptr %frame, i64 0, i32 4
  %stack = load ptr, ptr %stack.at
  %has.stack = icmp ne ptr %stack, null
  br i1 %has.stack, label %free, label %end
free:
  call void @PyMem_RawFree(ptr %stack)
  br label %end
end:
  %is.fine = icmp eq i64 %status, 0
  br i1 %is.fine, label %report, label %ask
ask:
  %exception = call ptr @PyErr_Occurred()
  %is.quiet = icmp eq ptr %exception, null
  br i1 %is.quiet, label %report, label %raise
report:
  %result = call ptr @PyLong_FromLongLong(i64 %status)
  ret ptr %result
raise:
  ret ptr null
}

; Gives the stack room for twice its height, or raises MemoryError.
define void @grow(ptr %frame) {
start:
  %stack.at = getelementptr %Frame, ptr %frame, i64 0, i32 4
  %top.at = getelementptr %Frame, ptr %frame, i64 0, i32 5
  %room.at = getelementptr %Frame, ptr %frame, i64 0, i32 6
  %old = load ptr, ptr %stack.at
  %top = load i64, ptr %top.at
  %twice = shl i64 %top, 1
  %room = add i64 %twice, 4096
  %new = call ptr @PyMem_RawRealloc(ptr %old, i64 %room)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %raise, label %keep
keep:
  store ptr %new, ptr %stack.at
  store i64 %room, ptr %room.at
  ret void
raise:
  %gil = call i32 @PyGILState_Ensure()
  %nothing = call ptr @PyErr_NoMemory()
  call void @PyGILState_Release(i32 %gil)
  store i64 $raised, ptr %frame
  ret void
}

; Runs Python's signal handlers, and sets the status if one of them raises.
define void @poll_signals(ptr %frame) {
  %gil = call i32 @PyGILState_Ensure()
  %result = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %gil)
  %is.quiet = icmp eq i32 %result, 0
  %status = select i1 %is.quiet, i64 0, i64 $raised
  store i64 %status, ptr %frame
  ret void
}

define internal void @run(ptr %frame, ptr %schedule, ptr %slots, ptr %pool) {
start:
  %table = alloca ptr, i64 $max_arguments
  %args = getelementptr ptr, ptr %table, i64 2
  %frame.at = getelementptr ptr, ptr %table, i64 1
  store ptr %frame, ptr %frame.at
  store ptr %slots, ptr %table
  br label %fetch
fetch:
  %pc = phi ptr [%schedule, %start], [%pair, %called], [%after.set, %set], [%target, %jump], [%after.poll, %poll], [%after.poll, %signals]
  %op.p = getelementptr i64, ptr %pc, i64 0
  %op = load i64, ptr %op.p
  %a.p = getelementptr i64, ptr %pc, i64 1
  %a = load i64, ptr %a.p
  %b.p = getelementptr i64, ptr %pc, i64 2
  %b = load i64, ptr %b.p
  %c.p = getelementptr i64, ptr %pc, i64 3
  %c = load i64, ptr %c.p
  %operands = getelementptr i64, ptr %pc, i64 4
  switch i64 %op, label %stop [
    i64 $CALL, label %gather
    i64 $SET, label %set
    i64 $JUMP_IF_DIFFERENT, label %compare
    i64 $JUMP_UNLESS, label %test
    i64 $POLL, label %poll
  ]
gather:
  %i = phi i64 [0, %fetch], [%i.next, %resolve]
  %pair = phi ptr [%operands, %fetch], [%pair.next, %resolve]
  %more = icmp ult i64 %i, %c
  br i1 %more, label %resolve, label %call
resolve:
  %slot.p = getelementptr i64, ptr %pair, i64 0
  %slot = load i64, ptr %slot.p
  %offset.p = getelementptr i64, ptr %pair, i64 1
  %offset = load i64, ptr %offset.p
  %base.p = getelementptr i64, ptr %slots, i64 %slot
  %base = load i64, ptr %base.p
  %address = add i64 %base, %offset
  %arg.at = getelementptr i64, ptr %args, i64 %i
  store i64 %address, ptr %arg.at
  %i.next = add i64 %i, 1
  %pair.next = getelementptr i64, ptr %pair, i64 2
  br label %gather
call:
  %kernel = inttoptr i64 %a to ptr
  %is.single = icmp eq i64 %b, 1
  br i1 %is.single, label %single, label %many
single:
  call void %kernel(ptr %args, i64 0, i64 0)
  br label %called
many:
  call void @spread(ptr %pool, ptr %kernel, ptr %args, i64 %b)
  br label %called
called:
  %status = load atomic i64, ptr %frame monotonic, align 8
  %is.fine = icmp eq i64 %status, 0
  br i1 %is.fine, label %fetch, label %stop
set:
  %from.p = getelementptr i64, ptr %slots, i64 %b
  %from = load i64, ptr %from.p
  %moved = add i64 %from, %c
  %by.slot.p = getelementptr i64, ptr %pc, i64 4
  %by.slot = load i64, ptr %by.slot.p
  %scale.p = getelementptr i64, ptr %pc, i64 5
  %scale = load i64, ptr %scale.p
  %by.p = getelementptr i64, ptr %slots, i64 %by.slot
  %by = load i64, ptr %by.p
  %scaled = mul i64 %by, %scale
  %sum = add i64 %moved, %scaled
  %to = getelementptr i64, ptr %slots, i64 %a
  store i64 %sum, ptr %to
  %after.set = getelementptr i64, ptr %pc, i64 6
  br label %fetch
compare:
  %held.p = getelementptr i64, ptr %slots, i64 %a
  %held = load i64, ptr %held.p
  %differs = icmp ne i64 %held, %b
  br label %jump
test:
  %flag.base.p = getelementptr i64, ptr %slots, i64 %a
  %flag.base = load i64, ptr %flag.base.p
  %flag.address = add i64 %flag.base, %b
  %flag.at = inttoptr i64 %flag.address to ptr
  %flag = load i8, ptr %flag.at
  %is.false = icmp eq i8 %flag, 0
  br label %jump
jump:
  %taken = phi i1 [%differs, %compare], [%is.false, %test]
  %distance = select i1 %taken, i64 %c, i64 4
  %target = getelementptr i64, ptr %pc, i64 %distance
  br label %fetch
poll:
  %after.poll = getelementptr i64, ptr %pc, i64 4
  %budget.at = getelementptr %Frame, ptr %frame, i64 0, i32 3
  %budget = load i64, ptr %budget.at
  %left = sub i64 %budget, %a
  %is.due = icmp slt i64 %left, 0
  %renewed = select i1 %is.due, i64 $poll_interval, i64 %left
  store i64 %renewed, ptr %budget.at
  br i1 %is.due, label %signals, label %fetch
signals:
  call void @poll_signals(ptr %frame)
  %raised = load i64, ptr %frame
  %is.quiet = icmp eq i64 %raised, 0
  br i1 %is.quiet, label %fetch, label %stop
stop:
  ret void
}

; A kernel that calls the Python function args[0] with the address of its arguments. An exception
; stays set, and Python raises it when `enter` returns.
define void @python(ptr %args, i64 %chunk, i64 %thread) {
  %gil = call i32 @PyGILState_Ensure()
  %function = load ptr, ptr %args
  %address = call ptr @PyLong_FromVoidPtr(ptr %args)
  %result = call ptr @PyObject_CallOneArg(ptr %function, ptr %address)
  call void @Py_DecRef(ptr %address)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %gil)
  %failed = icmp eq ptr %result, null
  %status = select i1 %failed, i64 $raised, i64 0
  %frame.at = getelementptr ptr, ptr %args, i64 -1
  %frame = load ptr, ptr %frame.at
  store i64 %status, ptr %frame
  ret void
}

; A kernel that runs one turn of a parallel loop on its own copy of the slots. Its arguments are a
; schedule, the number of slots, the turn's slot, the scratch slot and the scratch size.
define void @turn(ptr %args, i64 %chunk, i64 %thread) {
  %schedule = load ptr, ptr %args
  %count.p = getelementptr i64, ptr %args, i64 1
  %count = load i64, ptr %count.p
  %turn.slot.p = getelementptr i64, ptr %args, i64 2
  %turn.slot = load i64, ptr %turn.slot.p
  %scratch.slot.p = getelementptr i64, ptr %args, i64 3
  %scratch.slot = load i64, ptr %scratch.slot.p
  %scratch.size.p = getelementptr i64, ptr %args, i64 4
  %scratch.size = load i64, ptr %scratch.size.p
  %frame.at = getelementptr ptr, ptr %args, i64 -1
  %frame = load ptr, ptr %frame.at
  %shared.at = getelementptr ptr, ptr %args, i64 -2
  %shared = load ptr, ptr %shared.at
  %slots = alloca i64, i64 %count
  %bytes = mul i64 %count, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %slots, ptr %shared, i64 %bytes, i1 false)
  %turn.at = getelementptr i64, ptr %slots, i64 %turn.slot
  store i64 %chunk, ptr %turn.at
  %scratch.at = getelementptr i64, ptr %slots, i64 %scratch.slot
  %first = load i64, ptr %scratch.at
  %skip = mul i64 %thread, %scratch.size
  %own = add i64 %first, %skip
  store i64 %own, ptr %scratch.at
  call void @run(ptr %frame, ptr %schedule, ptr %slots, ptr null)
  ret void
}

; Runs every chunk of a kernel. Each thread starts on its own run of chunks, so that it meets the
; same data from kernel to kernel, and then helps the others. The caller never waits for a worker
; that has not started, and works alone if another caller has the pool.
define internal void @spread(ptr %pool, ptr %kernel, ptr %args, i64 %chunks) {
start:
  %has.pool = icmp ne ptr %pool, null
  br i1 %has.pool, label %claim, label %alone
claim:
  %busy.at = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %was.busy = atomicrmw xchg ptr %busy.at, i64 1 acquire
  %is.ours = icmp eq i64 %was.busy, 0
  br i1 %is.ours, label %post, label %alone
alone:
  %chunk = phi i64 [0, %start], [0, %claim], [%chunk.next, %alone]
  call void %kernel(ptr %args, i64 %chunk, i64 0)
  %chunk.next = add i64 %chunk, 1
  %more = icmp ult i64 %chunk.next, %chunks
  br i1 %more, label %alone, label %end
post:
  %threads = load i64, ptr %pool
  %kernel.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  store ptr %kernel, ptr %kernel.at
  %args.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  store ptr %args, ptr %args.at
  %done.at = getelementptr %Pool, ptr %pool, i64 0, i32 6
  store atomic i64 0, ptr %done.at monotonic, align 8
  br label %deal
deal:
  %seat = phi i64 [0, %post], [%seat.next, %dealt]
  %first = phi i64 [0, %post], [%last, %dealt]
  %seat.next = add i64 %seat, 1
  %product = mul i64 %seat.next, %chunks
  %rounded = add i64 %product, %threads
  %almost = sub i64 %rounded, 1
  %last = udiv i64 %almost, %threads
  %high = shl i64 %last, 32
  %range = or i64 %high, %first
  %range.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %seat, i32 0
  store atomic i64 %range, ptr %range.at seq_cst, align 8
  %asleep.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %seat, i32 1
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %must.wake = icmp ne i64 %asleep, 0
  br i1 %must.wake, label %wake, label %dealt
wake:
  call void @wake(ptr %pool, i64 %seat)
  br label %dealt
dealt:
  %others = icmp ult i64 %seat.next, %threads
  br i1 %others, label %deal, label %work
work:
  call void @work(ptr %pool, i64 0)
  br label %wait
wait:
  %spins = phi i64 [0, %work], [%spins.next, %idle]
  %done = load atomic i64, ptr %done.at acquire, align 8
  %is.done = icmp eq i64 %done, %chunks
  br i1 %is.done, label %release, label %idle
idle:
  %spins.next = add i64 %spins, 1
  call void @idle(i64 %spins.next)
  br label %wait
release:
  store atomic i64 0, ptr %busy.at release, align 8
  br label %end
end:
  ret void
}

; Takes chunks from the front of this thread's run, and then from the back of the others'.
define internal void @work(ptr %pool, i64 %thread) {
start:
  %threads = load i64, ptr %pool
  %kernel.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %args.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %done.at = getelementptr %Pool, ptr %pool, i64 0, i32 6
  %tally = alloca i64
  store i64 0, ptr %tally
  br label %visit
visit:
  %step = phi i64 [0, %start], [%step.next, %onward]
  %unwrapped = add i64 %thread, %step
  %seat = urem i64 %unwrapped, %threads
  %is.own = icmp eq i64 %step, 0
  %range.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %seat, i32 0
  br label %look
look:
  %range = load atomic i64, ptr %range.at monotonic, align 8
  %next = and i64 %range, 4294967295
  %end = lshr i64 %range, 32
  %any = icmp ult i64 %next, %end
  br i1 %any, label %take, label %onward
take:
  %change = select i1 %is.own, i64 1, i64 -4294967296
  %smaller = add i64 %range, %change
  %outcome = cmpxchg ptr %range.at, i64 %range, i64 %smaller acquire monotonic
  %won = extractvalue { i64, i1 } %outcome, 1
  br i1 %won, label %run, label %look
run:
  %back = sub i64 %end, 1
  %chunk = select i1 %is.own, i64 %next, i64 %back
  %kernel = load ptr, ptr %kernel.at
  %args = load ptr, ptr %args.at
  call void %kernel(ptr %args, i64 %chunk, i64 %thread)
  %before = load i64, ptr %tally
  %after = add i64 %before, 1
  store i64 %after, ptr %tally
  br label %look
onward:
  %step.next = add i64 %step, 1
  %more = icmp ult i64 %step.next, %threads
  br i1 %more, label %visit, label %finish
finish:
  %total = load i64, ptr %tally
  %ignored = atomicrmw add ptr %done.at, i64 %total release
  ret void
}

; One turn of a wait. Now and then it lets another process have the core.
define internal void @idle(i64 %spins) {
start:
  $pause
  %phase = and i64 %spins, 255
  %is.due = icmp eq i64 %phase, 0
  br i1 %is.due, label %yield, label %end
yield:
  %ignored = call i32 @yield_processor()
  br label %end
end:
  ret void
}

define internal void @wake(ptr %pool, i64 %seat) {
start:
  %asleep.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %seat, i32 1
  %asleep = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %was.asleep = icmp ne i64 %asleep, 0
  br i1 %was.asleep, label %release, label %end
release:
  %lock.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %seat, i32 2
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %end
end:
  ret void
}

; A worker thread, which Python knows nothing of. It gets the pool's address and its own number.
; It spins briefly for work and then sleeps. A missed wake-up only leaves its chunks to the others.
define void @worker(ptr %start.data) {
start:
  %pool = load ptr, ptr %start.data
  %thread.p = getelementptr i64, ptr %start.data, i64 1
  %thread = load i64, ptr %thread.p
  %range.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %thread, i32 0
  %asleep.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %thread, i32 1
  %lock.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %thread, i32 2
  %lock = load ptr, ptr %lock.at
  br label %look
look:
  %spins = phi i64 [0, %start], [0, %work], [%spins.next, %idle], [0, %sleep]
  %range = load atomic i64, ptr %range.at monotonic, align 8
  %next = and i64 %range, 4294967295
  %end = lshr i64 %range, 32
  %any = icmp ult i64 %next, %end
  br i1 %any, label %work, label %idle
work:
  call void @work(ptr %pool, i64 %thread)
  br label %look
idle:
  %spins.next = add i64 %spins, 1
  call void @idle(i64 %spins.next)
  %is.patient = icmp ult i64 %spins.next, $spins
  br i1 %is.patient, label %look, label %sleep
sleep:
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %woken = call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %look
}
