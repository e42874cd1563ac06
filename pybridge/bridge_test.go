package pybridge

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"go.uber.org/goleak"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/tests/workertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// size is too many int64 values to travel inside an op.
const size, here, byInputs = 64, 0, -1

func must[T any](value T, err error) T { return workertest.Must(value, err) }

// withAddress calls use with the address of a copy of values. Like C's memory, it is outside Go's heap.
func withAddress(values []int64, use func(address int64) int64) int64 {
	t := tensor.Of(tensor.Shape{len(values)}, values...)
	defer t.Release()
	return use(addressOf(t))
}

func addressOf(t *tensor.Tensor) int64 {
	return int64(uintptr(unsafe.Pointer(unsafe.SliceData(t.Bytes()))))
}

func vector(length int, value int64) int64 {
	return withAddress([]int64{int64(length)}, func(sizes int64) int64 {
		return withAddress(slices.Repeat([]int64{value}, length), func(data int64) int64 {
			return goCopyIn(int64(tensor.Int64), sizes, 1, data, 8*int64(length))
		})
	})
}

// vectorOn is a vector of the usual size on a device.
func vectorOn(device, value int64) int64 {
	local := vector(size, value)
	defer goRelease(local)
	return goCopy(local, device, 0)
}

func opNamed(name string) int64 { return must(Signature(name, nil, false, nil)) }

func execute(op, device int64, inputs ...int64) int64 {
	return withAddress(inputs, func(at int64) int64 { return goExecute(op, at, int64(len(inputs)), device, 0) })
}

func executeInPlace(op int64, inputs ...int64) int64 {
	return withAddress(inputs, func(at int64) int64 { return goExecuteInPlace(op, at, int64(len(inputs)), 0) })
}

// uniform returns the one value of a vector, and fails the test if it has several.
func uniform(t *testing.T, number int64) int64 {
	t.Helper()
	into := must(tensor.Zeros(tensor.Int64, tensor.Shape{size}))
	defer into.Release()
	values := tensor.Data[int64](into)
	if err := CopyOut(number, addressOf(into), 8*size, 0); err != nil || slices.Min(values) != slices.Max(values) {
		t.Errorf("got %v, %v", values, err)
	}
	return values[0]
}

// openCluster returns a cluster of one worker, and that one's first device.
func openCluster(t *testing.T) (cluster, device int64) {
	workertest.CheckFreed(t)
	address := workertest.Start(t).Address()
	cluster = must(OpenCluster("", 60, 3600, false))
	t.Cleanup(func() {
		if left := RemoteTensors(); len(left) > 0 {
			t.Errorf("the table still has %x", left)
		}
		_, _ = CloseCluster(cluster, -1), TakeUnseen()
	})
	return cluster, int64(must(Connect(cluster, []eager.Task{{Job: "worker", Address: address}}, 20))[address][0].Number)
}

// inThreads runs body as several of Python's threads would, each on a thread of the system.
func inThreads(count int64, body func(thread int64)) {
	var group sync.WaitGroup
	for thread := range count {
		group.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			body(thread)
		})
	}
	group.Wait()
}

func TestThreadsKeepTheirTensorsApartWhileSlotsAreReused(t *testing.T) {
	_, worker := openCluster(t)
	shared := vector(size, 1)
	defer goRelease(shared)
	inThreads(6, func(thread int64) {
		add := opNamed("AddV2")
		for round := range int64(40) {
			n := 100*thread + round
			small := vector(1, n)
			sum := execute(add, worker*(thread%2), shared, small)
			if got := uniform(t, sum); got != n+1 {
				t.Errorf("got %d, not %d", got, n+1)
			}
			withAddress([]int64{small}, func(at int64) int64 { goReleaseBatch(at, 1); return 0 })
			goRelease(sum)
		}
	})
}

func TestNoWriteInPlaceIsLostOrSeenInPart(t *testing.T) {
	const writers, rounds = 3, 50
	_, worker := openCluster(t)
	add, neg, one := opNamed("AddV2"), opNamed("Neg"), vector(1, 1)
	defer goRelease(one)
	for _, device := range []int64{here, worker} {
		x := vectorOn(device, 0)
		inThreads(writers+2, func(thread int64) {
			for range rounds {
				switch thread {
				case writers:
					negated := execute(neg, byInputs, x)
					uniform(t, negated)
					goRelease(negated)
				case writers + 1:
					uniform(t, x)
					_ = Unshare(x)
				default:
					if executeInPlace(add, x, one) < 0 {
						t.Error(TakeFailure())
					}
				}
			}
		})
		if got := uniform(t, x); got != writers*rounds {
			t.Errorf("%d writes arrived on device %d, not %d", got, device, writers*rounds)
		}
		goRelease(x)
	}
}

func TestAShortcutNeverWritesWhatAnOpReads(t *testing.T) {
	workertest.CheckFreed(t)
	x, neg, add, one := vector(size, 0), opNamed("Neg"), opNamed("AddV2"), vector(1, 1)
	defer goRelease(x)
	defer goRelease(one)
	whole := make([]int64, 18) // a window: offset, rank, 8 sizes, 8 strides
	whole[1], whole[2], whole[10] = 1, size, 1
	fill := func(value float64) int64 {
		return withAddress(whole, func(window int64) int64 { return goShortcutFill(x, window, value) })
	}
	if fill(7) != 1 || uniform(t, x) != 7 {
		t.Fatal("the shortcut was not taken")
	}
	reading := must(load(x))
	if fill(8) != 0 {
		t.Error("the shortcut wrote a tensor that another thread had loaded")
	}
	reading.Release()
	inThreads(4, func(thread int64) {
		for round := range 500 {
			var result int64
			switch thread {
			case 0:
				fill(float64(round))
			case 1:
				executeInPlace(add, x, one)
			case 2:
				result = execute(neg, byInputs, x)
			default:
				result = withAddress(whole, func(window int64) int64 { return goShortcutRead(x, window) })
			}
			if result != 0 {
				uniform(t, result)
				goRelease(result)
			}
		}
	})
}

func TestEachThreadTakesItsOwnFailure(t *testing.T) {
	add := opNamed("AddV2")
	inThreads(4, func(thread int64) {
		x, misfit := vector(size, 0), vector(2+int(thread), 0)
		defer goRelease(x)
		defer goRelease(misfit)
		for range 100 {
			result := execute(add, byInputs, x, misfit)
			runtime.Gosched()
			if err, want := TakeFailure(), (tensor.Shape{2 + int(thread)}).String(); result >= 0 || !strings.Contains(err.Error(), want) {
				t.Errorf("got %d and %v, which lacks %s", result, err, want)
			}
		}
	})
}

func TestBadNumbersAndPanicsAreErrors(t *testing.T) {
	inThreads(1, func(int64) {
		stale := vector(size, 1)
		goRelease(stale)
		x := vector(size, 2) // in the same slot
		defer goRelease(x)
		goRelease(stale)
		for code, result := range map[status.Code]func() int64{
			status.FailedPrecondition: func() int64 { return execute(opNamed("Neg"), byInputs, stale) },
			status.NotFound:           func() int64 { return goCopy(x, 1<<19, 0) },
			status.Internal:           func() int64 { return executeInPlace(1<<30, x) },
		} {
			if got, err := result(), TakeFailure(); got >= 0 || err.Code != code {
				t.Errorf("want code %v, got %d and %v", code, got, err)
			}
		}
		if got := uniform(t, x); got != 2 {
			t.Errorf("the tensor now holds %d", got)
		}
	})
}

func TestAnotherThreadEndsAWait(t *testing.T) {
	for name, end := range map[string]func(cluster int64) error{
		"cancel": Cancel,
		"close":  func(cluster int64) error { return CloseCluster(cluster, -1) },
	} {
		t.Run(name, func(t *testing.T) {
			cluster, worker := openCluster(t)
			gate := workertest.NewGate()
			id := vector(1, gate.ID)
			held := execute(opNamed(workertest.GateOp), worker, id, id)
			goRelease(id)
			defer goRelease(held)
			if err := Wait(held, 0.001); status.CodeOf(err) != status.DeadlineExceeded {
				t.Errorf("the wait ended with %v", err)
			}
			inThreads(3, func(thread int64) {
				if thread == 0 {
					_, _ = workertest.Wait(gate.Reached), end(cluster)
				} else if err := Wait(held, workertest.Timeout.Seconds()); status.CodeOf(err) != status.Cancelled {
					t.Errorf("the wait ended with %v", err)
				}
			})
			if err := workertest.Wait(gate.Cancelled); err != nil {
				t.Error(err)
			}
		})
	}
}
