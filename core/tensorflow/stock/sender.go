package stock

import (
	"slices"
	"time"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

const (
	// A batch is bounded, since its results come together, and what it drops is freed only after it.
	maxBatchItems = 256
	maxBatchBytes = 32 << 20
	// cleanupDelay is how long cleanups wait for a batch to ride on.
	cleanupDelay = 10 * time.Millisecond
	// byValue, as an op's id, makes the worker return its outputs and store nothing.
	byValue = -1
)

var syncItem = &tfpb.QueueItem{Item: &tfpb.QueueItem_SyncRemoteExecutorForStream{
	SyncRemoteExecutorForStream: &tfpb.SyncRemoteExecutorForStream{},
}}

// pendingCleanups are deletions and the like, which cannot fail and which nobody waits for.
type pendingCleanups struct {
	items []*tfpb.QueueItem
	bytes int // that they free
	due   bool
}

func (s *session) addCleanupLocked(cleanup *tfpb.QueueItem, bytes int) {
	if s.ended.Load() != nil {
		return
	}
	s.cleanups.items, s.cleanups.bytes = append(s.cleanups.items, cleanup), s.cleanups.bytes+bytes
	if s.cleanups.bytes > maxBatchBytes {
		s.cleanups.due = true
		s.wakeSender()
	} else if len(s.cleanups.items) == 1 {
		time.AfterFunc(cleanupDelay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.cleanups.due = len(s.cleanups.items) > 0; s.cleanups.due {
				s.wakeSender()
			}
		})
	}
}

func (s *session) wakeSender() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// sendQueue sends the queue in order, one request at a time. Items gather while a request is under way.
func (s *session) sendQueue() {
	for {
		over := s.ctx.Err() != nil
		batch, cleanups := s.take()
		switch {
		case len(batch)+len(cleanups) > 0:
			s.run(batch, cleanups)
		case over:
			return
		default:
			select {
			case <-s.wake:
			case <-s.ctx.Done():
			}
		}
	}
}

// take returns what goes in the next request.
func (s *session) take() (batch []*item, cleanups []*tfpb.QueueItem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, bytes := 0, 0
	for ; n < min(len(s.queue), maxBatchItems) && s.queue[n].kind.repeatable(); n++ {
		size, known := s.queue[n].sizeLocked()
		if bytes += size; n > 0 && (bytes > maxBatchBytes || !known) {
			break
		}
	}
	if s.down == nil && (n > 0 || s.cleanups.due) {
		cleanups, s.cleanups = s.cleanups.items, pendingCleanups{}
	}
	if n == 0 && len(cleanups) == 0 {
		n = min(len(s.queue), 1)
	}
	batch = slices.Clone(s.queue[:n])
	clear(s.queue[:n])
	s.queue = s.queue[n:]
	return batch, cleanups
}

// sizeLocked estimates the bytes that an item moves and makes. A fetch must know them before it is sent.
func (it *item) sizeLocked() (bytes int, known bool) {
	for _, in := range it.inputs {
		bytes += len(in.inline.GetTensorContent())
	}
	for _, v := range it.outputs {
		bytes += v.spec.Bytes()
	}
	switch {
	case it.payload != nil:
		return len(it.payload.Bytes()), true
	case it.kind == fetch && it.failure == nil:
		return it.inputs[0].spec.Bytes(), it.inputs[0].spec.Shape.Known()
	}
	return bytes, true
}

// run sends those items of a batch that can run, and finishes them all, except for a component.
func (s *session) run(batch []*item, cleanups []*tfpb.QueueItem) {
	batch = slices.DeleteFunc(batch, func(it *item) bool {
		s.mu.Lock()
		err := it.obstacleLocked()
		s.mu.Unlock()
		if err == nil && it.kind != mark {
			err = it.blame(s.prepare(it))
		}
		over := err != nil || it.kind == mark
		if over {
			s.finish(it, nil, err)
		}
		return over
	})
	switch {
	case len(batch)+len(cleanups) == 0:
	case len(batch) == 1 && batch[0].kind == component:
		s.launch(batch[0])
	default:
		s.send(batch, cleanups)
	}
}

// prepare gives the worker what it must have before the item.
func (s *session) prepare(it *item) (err error) {
	defer status.Recover(&err)
	if err := s.open(); err != nil {
		return err
	}
	switch {
	case it.boundComponent != nil:
		if err := s.introduce(it.boundComponent.sources); err != nil {
			return err
		}
		return s.register(it.boundComponent.definition)
	case it.signature != nil:
		return s.register(it.signature.standIn)
	}
	return nil
}

func (s *session) send(batch []*item, cleanups []*tfpb.QueueItem) {
	messages := slices.Grow(cleanups, len(batch)+1)
	s.mu.Lock()
	for _, it := range batch {
		messages = append(messages, s.messageLocked(it))
	}
	s.mu.Unlock()
	if len(batch) == 1 && batch[0].kind == effect {
		messages = append(messages, syncItem)
	}
	answers, err := s.enqueue(messages...)
	if err == nil {
		for i, it := range batch {
			shapes, err := s.accept(it, answers[len(cleanups)+i])
			s.finish(it, shapes, it.blame(err))
		}
		return
	}
	if len(batch) == 1 && len(cleanups) == 0 {
		s.finish(batch[0], nil, batch[0].blame(err))
		return
	}
	// The worker ran the items before the one that failed, but does not say which that was.
	s.discard(batch)
	for _, it := range batch {
		s.run([]*item{it}, nil)
	}
}

// discard deletes whichever outputs a failed request left behind.
func (s *session) discard(batch []*item) {
	var deletions []*tfpb.QueueItem
	for _, it := range batch {
		for _, v := range it.outputs {
			deletions = append(deletions, deletion(v.handle))
		}
	}
	if len(deletions) > 0 && s.up() {
		_, _ = s.enqueue(deletions...) // it fails at the first that was never made, as none after it was
	}
}

func (s *session) messageLocked(it *item) *tfpb.QueueItem {
	operation := s.operationLocked(it)
	switch it.kind {
	case upload:
		payload, _ := tfcodec.Codec{}.ViewTensor(it.payload) // Push has checked it
		return &tfpb.QueueItem{Item: &tfpb.QueueItem_SendTensor{SendTensor: &tfpb.SendTensorOp{
			OpId: operation.GetId(), Tensors: []*tfpb.TensorProto{payload}, DeviceName: it.device,
		}}}
	case fetch:
		// Only what is in the host's memory can be returned.
		operation.Id, operation.Name, operation.Device = byValue, "Identity", s.host()
		operation.Attrs = map[string]*tfpb.AttrValue{"T": {Value: &tfpb.AttrValue_Type{Type: it.inputs[0].handle.GetDtype()}}}
	default:
		operation.Name, operation.Attrs, operation.IsFunction = it.signature.name, it.signature.attrs, it.signature.standIn != nil
	}
	return &tfpb.QueueItem{Item: &tfpb.QueueItem_Operation{Operation: operation}}
}

// operationLocked names the item's outputs anew, since a worker keeps the old tensor if an id is used again.
func (s *session) operationLocked(it *item) *tfpb.Operation {
	s.lastOpID++
	for i, v := range it.outputs {
		v.handle = &tfpb.RemoteTensorHandle{
			OpId: s.lastOpID, OutputNum: int32(i), Device: v.device, OpDevice: v.device, Dtype: tfpb.DataType(v.spec.DType),
		}
	}
	operation := &tfpb.Operation{Id: s.lastOpID, Device: it.device, OpInputs: make([]*tfpb.Operation_Input, len(it.inputs))}
	for i, in := range it.inputs {
		if in.value != nil {
			operation.OpInputs[i] = &tfpb.Operation_Input{Item: &tfpb.Operation_Input_RemoteHandle{RemoteHandle: in.handle}}
		} else {
			operation.OpInputs[i] = &tfpb.Operation_Input{Item: &tfpb.Operation_Input_Tensor{Tensor: in.inline}}
		}
	}
	return operation
}

// accept reads the answer to an item that succeeded.
func (s *session) accept(it *item, answer *tfpb.QueueResponse) ([]tensor.Shape, error) {
	if it.kind == fetch {
		return nil, it.acceptFetched(answer.GetTensor())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if it.kind == upload {
		answer = &tfpb.QueueResponse{Shape: []*tfpb.TensorShapeProto{tfcodec.EncodeShape(it.payload.Shape())}}
	}
	if err := it.obstacleLocked(); err != nil && it.failure == nil {
		it.failure = err // an input in the same batch was refused for its shape
	}
	return it.storedLocked(answer.GetShape())
}
