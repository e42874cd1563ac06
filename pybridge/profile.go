package pybridge

import (
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/status"
)

var profiles registry[*eager.Profile]

// StartProfile returns the number of a profile that keeps at most limit events of each process.
func StartProfile(limit int64) (_ int64, err error) {
	defer guard(&err)
	p, err := client.StartProfile(limit, wait)
	if err != nil {
		return 0, err
	}
	return profiles.add(p), nil
}

// FinishProfile ends a profile.
func FinishProfile(id int64) (_ *eager.Report, err error) {
	defer guard(&err)
	p, active := profiles.remove(id)
	if !active {
		return nil, status.Errorf(status.FailedPrecondition, "the profile has ended")
	}
	return p.Finish(wait)
}
