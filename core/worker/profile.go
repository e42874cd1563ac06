package worker

import (
	"time"

	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// profile starts or finishes the recording of this client's work, or only reads its clock.
func (s *session) profile(request *wirepb.Request_Profile) (*wirepb.Response, error) {
	if limit := request.GetStart(); limit > 0 {
		s.tap(profile.NewRecorder(limit))
	}
	recorder := s.executor.Profile.Load()
	if recorder == nil {
		return nil, status.Errorf(status.FailedPrecondition, "the worker is not recording")
	}
	response := &wirepb.Response{Clock: recorder.Clock(time.Now())}
	if request.GetFinish() {
		s.tap(nil)
		response.Recording = recorder.Finish()
	}
	return response, nil
}

func (s *session) tap(recorder *profile.Recorder) {
	s.executor.Profile.Store(recorder)
	s.steps.Profile.Store(recorder)
}
