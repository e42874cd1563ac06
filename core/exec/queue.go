package exec

import "container/heap"

// oldestFirst is a heap of values by their place in an order.
type oldestFirst[T any] []placed[T]

type placed[T any] struct {
	order uint64
	value T
}

func (q *oldestFirst[T]) add(order uint64, value T) { heap.Push(q, placed[T]{order, value}) }

func (q *oldestFirst[T]) take() T { return heap.Pop(q).(placed[T]).value }

// reaches reports whether the oldest value's place is at most order.
func (q oldestFirst[T]) reaches(order uint64) bool { return len(q) > 0 && q[0].order <= order }

func (q oldestFirst[T]) Len() int           { return len(q) }
func (q oldestFirst[T]) Less(i, j int) bool { return q[i].order < q[j].order }
func (q oldestFirst[T]) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *oldestFirst[T]) Push(x any)        { *q = append(*q, x.(placed[T])) }

func (q *oldestFirst[T]) Pop() any {
	last := len(*q) - 1
	x := (*q)[last]
	(*q)[last] = placed[T]{}
	*q = (*q)[:last]
	return x
}
