package stock

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

const (
	// A failed component has its step cleaned up at every abortPause, since a cleanup
	// may overtake the call. After abortRounds the call is cancelled.
	abortPause  = 25 * time.Millisecond
	abortRounds = 40
)

// boundComponent is a component function, bound to the incarnations of the workers that it receives from.
type boundComponent struct {
	definition *tfpb.RegisterFunctionOp
	sessions   []remote.Session
	sources    []*wirepb.Peer
	// sendsArgument marks the first half of a copy, and mayLoop a function that only cancelling ends.
	sendsArgument, mayLoop bool
}

// Register only checks the component. It is sent before its first call, when its peers are known.
func (s *session) Register(c *function.Component, done func(error)) {
	_, err := define(c)
	done(err)
}

// define returns a component as a worker needs it.
func define(c *function.Component) (*tfpb.RegisterFunctionOp, error) {
	def, err := c.Def()
	if err != nil {
		return nil, err
	}
	messages, helpers := def.GetNodeDef(), map[string]*tfpb.FunctionDef{}
	for _, n := range c.Graph().Nodes {
		var helper *tfpb.FunctionDef
		switch n.Kind {
		case graph.Arg:
			continue
		case graph.Send:
			err = tfrpc.CheckSize(n.In[0].Spec().Bytes())
		case graph.Recv:
			err = tfrpc.CheckSize(n.Out[0].Bytes())
		case graph.Compute:
			helper, err = standIn(n.Op, graph.Specs(n.In))
		default:
		}
		if err != nil {
			return nil, n.Fail(err)
		}
		if helper != nil {
			messages[0].Op, messages[0].Attr = helper.GetSignature().GetName(), nil
			helpers[messages[0].GetOp()] = helper
		}
		messages = messages[1:]
	}
	if size := proto.Size(def); size > tfrpc.MaxTensor {
		return nil, status.Prefixf(tfrpc.CheckSize(size), "the function's constants")
	}
	library := &tfpb.FunctionDefLibrary{Function: slices.Collect(maps.Values(helpers))}
	return &tfpb.RegisterFunctionOp{FunctionDef: def, IsComponentFunction: true, Library: library}, nil
}

// Deregister only forgets the component: TensorFlow keeps one until its context is closed.
func (s *session) Deregister(c *function.Component) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.bound, c)
}

func (s *session) Call(c *remote.Call) {
	it := newItem(&c.Item, component, s.host())
	it.name, it.uses = c.Name, c.Component.Uses()
	sources := slices.DeleteFunc(slices.Clone(c.Peers), func(peer remote.Session) bool {
		return !slices.ContainsFunc(c.Component.ReceivesFrom, func(task device.Name) bool { return task.String() == peer.Task() })
	})
	s.issue(it, func() error {
		s.openStepLocked(it)
		s.addInputsLocked(it, c.Inputs)
		for _, result := range c.Component.Results {
			s.addOutputLocked(it, result.Spec, result.Device.String())
		}
		return s.useBoundLocked(it, c.Component, sources, func(r *boundComponent) (err error) {
			r.definition, err = define(c.Component)
			r.mayLoop = c.Component.HasLoop
			return err
		})
	})
}

// useBoundLocked gives the item the boundComponent for a key, and has build make it if there is none for these sources.
func (s *session) useBoundLocked(it *item, key any, sources []remote.Session, build func(*boundComponent) error) error {
	r := s.bound[key]
	if r == nil || !slices.Equal(r.sessions, sources) {
		r = &boundComponent{sessions: sources, sources: lists.Map(sources, remote.Session.AsPeer)}
		if err := build(r); err != nil {
			return err
		}
		def := r.definition.GetFunctionDef()
		if err := setIncarnations(def, append([]*wirepb.Peer{s.AsPeer()}, r.sources...)); err != nil {
			return err
		}
		s.lastName++
		def.Signature.Name += "_" + strconv.Itoa(s.lastName)
		s.bound[key] = r
	}
	it.boundComponent = r
	return nil
}

// setIncarnations completes the function's _Send and _Recv nodes. Doing so no
// sooner than this lets a function outlive the restart of a worker.
func setIncarnations(def *tfpb.FunctionDef, peers []*wirepb.Peer) error {
	for _, node := range def.GetNodeDef() {
		if kind := graph.KindOf(node.GetOp()); kind != graph.Send && kind != graph.Recv {
			continue
		}
		from, incarnation := string(node.GetAttr()["send_device"].GetS()), uint64(0)
		name, _ := device.Parse(from) // a Name wrote it
		for _, peer := range peers {
			if peer.GetTask() == name.TaskName().String() {
				incarnation = max(peer.GetIncarnation(), peer.GetStock().GetIncarnations()[from])
			}
		}
		if incarnation == 0 {
			return status.Errorf(status.Unavailable, "%s is out of reach", from)
		}
		node.Attr["send_device_incarnation"] = &tfpb.AttrValue{Value: &tfpb.AttrValue_I{I: int64(incarnation)}}
	}
	return nil
}

// register sends a function unless the worker has it. Only the sender calls it.
func (s *session) register(definition *tfpb.RegisterFunctionOp) error {
	name := definition.GetFunctionDef().GetSignature().GetName()
	if definition == nil || s.registered[name] {
		return nil
	}
	_, err := s.enqueue(&tfpb.QueueItem{Item: &tfpb.QueueItem_RegisterFunction{RegisterFunction: definition}})
	s.registered[name] = err == nil
	return err
}

var callAttrs = func() map[string]*tfpb.AttrValue {
	encoded, _ := proto.Marshal(config) // it has no field that can be wrong
	return map[string]*tfpb.AttrValue{"config_proto": {Value: &tfpb.AttrValue_S{S: encoded}}}
}()

// launch starts a component whose inputs exist.
func (s *session) launch(it *item) {
	s.mu.Lock()
	operation := s.operationLocked(it)
	it.step.onWorker, it.abort = true, make(chan struct{})
	failure := it.failure
	s.mu.Unlock()
	if failure != nil {
		s.finish(it, nil, failure)
		return
	}
	operation.Name, operation.Device, operation.Attrs = it.boundComponent.definition.GetFunctionDef().GetSignature().GetName(), s.host(), callAttrs
	operation.IsFunction, operation.IsComponentFunction, operation.FuncStepId = true, true, s.stepID(it.id)
	request := &tfpb.RunComponentFunctionRequest{ContextId: s.contextID, Operation: operation}
	for i := range it.outputs {
		request.OutputNum = append(request.OutputNum, int32(i))
	}
	ctx, cancel := context.WithCancel(s.ctx)
	go s.stopIfFailed(ctx, cancel, it)
	go func() {
		response, err := invoke(ctx, s, request,
			func(c *tfrpc.Conn) rpc[*tfpb.RunComponentFunctionRequest, *tfpb.RunComponentFunctionResponse] {
				return c.Eager.RunComponentFunction
			})
		cancelled := ctx.Err() != nil
		cancel()
		var shapes []tensor.Shape
		if err == nil {
			s.mu.Lock()
			shapes, err = it.storedLocked(response.GetShape())
			s.mu.Unlock()
		} else if cancelled {
			time.AfterFunc(abortPause, func() { s.discard([]*item{it}) }) // it may have finished all the same
		}
		s.finish(it, shapes, it.blame(it.boundComponent.explain(err)))
	}()
}

// stopIfFailed ends a component that nobody waits for. It prefers to hear the
// worker say so, because only then is it certain that no write is still to come.
func (s *session) stopIfFailed(call context.Context, cancel context.CancelFunc, it *item) {
	select {
	case <-call.Done():
		return
	case <-it.abort:
	}
	defer cancel()
	for round := 0; round < abortRounds && (round == 0 || !it.boundComponent.mayLoop); round++ {
		// The call itself reports a worker that is gone.
		_, _ = s.worker.conn.Load().Eager.Enqueue(call, &tfpb.EnqueueRequest{ContextId: s.contextID, Queue: []*tfpb.QueueItem{s.stepCleanup(it.id)}})
		select {
		case <-call.Done():
			return
		case <-time.After(abortPause):
		}
	}
}

// guessedOutput matches TensorFlow's complaint about a result that is not called "output".
var guessedOutput = regexp.MustCompile(`:output:\d+.* is not found`)

// explain adds advice to the errors whose cause only we can know.
func (r *boundComponent) explain(err error) error {
	if status.CodeOf(err) == status.InvalidArgument && guessedOutput.MatchString(err.Error()) {
		return status.Prefixf(err, "in a function, raw_op needs TensorFlow's names for the results of an op that we lack, "+
			`as in _output_names=["y"], unless there is one called "output"`)
	}
	ours := slices.IndexFunc(r.sources, func(p *wirepb.Peer) bool { return p.GetStock() == nil })
	if status.CodeOf(err) != status.Unauthenticated || ours < 0 {
		return err
	}
	return status.Errorf(status.Unauthenticated,
		"a stock TensorFlow worker cannot present a token, so it cannot take values from worker %s at %s; "+
			"start that worker without credentials, or move the value through \"cpu\"",
		r.sources[ours].GetTask(), r.sources[ours].GetAddress())
}
