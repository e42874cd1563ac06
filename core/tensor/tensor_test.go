package tensor

import (
	"math"
	"testing"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/status"
)

func TestBuffersAreAlignedCountedAndReused(t *testing.T) {
	for _, size := range []int{1, 64, 65, maxSmall, maxSmall + 1, 3 << 20} {
		before := LiveBytes()
		first, err := New(Uint8, Shape{size})
		if err != nil {
			t.Fatal(err)
		}
		address := unsafe.SliceData(first.Bytes())
		view := first.Reshaped(Shape{1, size})
		first.Release()
		if uintptr(unsafe.Pointer(address))%alignment != 0 || LiveBytes() != before+int64(size) || !view.Exclusive() {
			t.Errorf("size %d: address %p, %d bytes live, exclusive %v", size, address, LiveBytes()-before, view.Exclusive())
		}
		view.Release()
		second, _ := New(Uint8, Shape{size})
		if unsafe.SliceData(second.Bytes()) != address {
			t.Errorf("size %d: the buffer was not reused", size)
		}
		second.Release()
		if LiveBytes() != before {
			t.Errorf("size %d: %d bytes leaked", size, LiveBytes()-before)
		}
	}
}

func TestIdleBuffersAreBoundedByTheRecentPeak(t *testing.T) {
	const count, size = 8, 64 << 20 // their pages are never touched
	round := func(size int) (before, most int64) {
		before = mappedBytes.Load()
		held := make([]*buffer, count)
		for i := range held {
			held[i], _ = takeLarge(size)
			most = max(most, mappedBytes.Load())
		}
		for _, b := range held {
			putLarge(b)
		}
		return before, most
	}
	start, _ := round(size)
	if before, most := round(size); before < count*size || most != before {
		t.Errorf("a second round went from %d bytes to %d", before, most)
	}
	if _, most := round(size * 3 / 4); most > start+count*size+maxIdleBytes {
		t.Errorf("buffers of another size brought the pool to %d bytes", most)
	}
	for range len(idle.peaks) {
		idle.Lock()
		idle.used = true
		idle.Unlock()
		trim()
	}
	if kept := mappedBytes.Load() - start; kept > maxIdleBytes {
		t.Errorf("%d bytes outlasted their peak", kept)
	}
}

func TestImpossibleTensorsAreRefused(t *testing.T) {
	SetLimit(LiveBytes() + 1000)
	defer SetLimit(0)
	for want, shapes := range map[status.Code][]Shape{
		status.ResourceExhausted: {{251}, {1 << 40, 1 << 40}, {0, 1 << 62, 1 << 62}},
		status.InvalidArgument:   {{-1}, {-7}, UnknownRank, make(Shape, MaxRank+1)},
	} {
		for _, shape := range shapes {
			if _, err := New(Float32, shape); status.CodeOf(err) != want {
				t.Errorf("shape %v gave %v", []int(shape), err)
			}
		}
	}
}

func TestBorrowedMemoryIsNeitherKeptNorOverwritten(t *testing.T) {
	memory, returned := []byte{1, 2}, false
	borrowed, _ := Borrow(Uint8, Shape{2}, memory, func() { returned = true })
	kept, _ := borrowed.Keep()
	defer kept.Release()
	memory[0] = 9
	if borrowed.Exclusive() || kept.Bytes()[0] != 1 {
		t.Errorf("exclusive %v, kept %v", borrowed.Exclusive(), kept.Bytes())
	}
	if borrowed.Release(); !returned {
		t.Error("the memory was not given back")
	}
}

func TestHalvesRoundToNearestEven(t *testing.T) {
	for bits := range F16(0x7bff) {
		low, high := bits.Float32(), (bits + 1).Float32()
		middle := (low + high) / 2
		if ToF16(low) != bits || ToF16(-low) != bits|0x8000 || ToF16(middle) != bits+bits&1 ||
			ToF16(math.Nextafter32(middle, high)) != bits+1 || ToF16(math.Nextafter32(middle, low)) != bits {
			t.Fatalf("wrong rounding above %#x", bits)
		}
	}
	nan := float32(math.NaN())
	if ToF16(65520) != 0x7c00 || ToF16(1) != 0x3c00 || ToBF16(1.00390625) != 0x3f80 || ToBF16(1.01171875) != 0x3f82 ||
		!math.IsNaN(float64(ToF16(nan).Float32())) || !math.IsNaN(float64(ToBF16(nan).Float32())) {
		t.Error("a special value is wrong")
	}
}

func TestBroadcastKeepsWhatIsKnown(t *testing.T) {
	for _, c := range [][3]Shape{
		{{3, 1}, {4}, {3, 4}}, {{Unknown}, {5}, {5}}, {{Unknown}, {1}, {Unknown}}, {{1}, {0}, {0}}, {UnknownRank, {2}, UnknownRank},
	} {
		for _, pair := range [][2]Shape{{c[0], c[1]}, {c[1], c[0]}} {
			if got, err := Broadcast(pair[0], pair[1]); err != nil || !got.Equal(c[2]) {
				t.Errorf("%v gave %v, %v", pair, got, err)
			}
		}
	}
	if _, err := Broadcast(Shape{2}, Shape{3}); status.CodeOf(err) != status.InvalidArgument {
		t.Errorf("got %v", err)
	}
}

func TestUnreachableConstantsMakeRoom(t *testing.T) {
	const size = 1 << 20
	SetLimit(LiveBytes() + size + size/2)
	defer SetLimit(0)
	for range 4 {
		constant, err := New(Uint8, Shape{size})
		if err != nil {
			t.Fatal(err)
		}
		Collected(constant)
	}
	collect()
}
