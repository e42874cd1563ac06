// Package lists holds the few operations on slices that the standard library lacks.
package lists

// Map returns what convert makes of each item. The result is never nil.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// TryMap is Map, but stops at the first error.
func TryMap[From, To any](items []From, convert func(From) (To, error)) (converted []To, err error) {
	converted = make([]To, len(items))
	for i, item := range items {
		if converted[i], err = convert(item); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

// Queues holds a queue for each key, and no empty ones. The zero value is ready.
type Queues[K comparable, T any] map[K][]T

// Push adds an item to the end of the key's queue.
func (q *Queues[K, T]) Push(key K, item T) {
	if *q == nil {
		*q = Queues[K, T]{}
	}
	(*q)[key] = append((*q)[key], item)
}

// Pop takes the first item of the key's queue, if there is one.
func (q Queues[K, T]) Pop(key K) (item T, ok bool) {
	queue := q[key]
	switch len(queue) {
	case 0:
		return item, false
	case 1:
		delete(q, key)
	default:
		q[key] = queue[1:]
	}
	return queue[0], true
}
