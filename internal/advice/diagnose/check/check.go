// Package check defines one finding of `treadle diagnose`. A [Name] makes a [Check] of each [Status].
package check

import "fmt"

// Status is a check's result.
type Status string

// Warn is for what may hurt some jobs, and for what should have been checked but could not be. Skip is for a check that
// does not apply, or that depends on one that has failed.
const (
	Pass Status = "pass"
	Warn Status = "warn"
	Fail Status = "fail"
	Skip Status = "skip"
)

// A Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is empty if there is nothing to mend, or if Detail already says how.
	Fix string `json:"fix,omitempty"`
}

// A Name makes the checks of one subject.
type Name string

func (n Name) with(status Status, format string, args ...any) Check {
	return Check{Name: string(n), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// Passf says what was found.
func (n Name) Passf(format string, args ...any) Check { return n.with(Pass, format, args...) }

// Warnf says what is doubtful.
func (n Name) Warnf(format string, args ...any) Check { return n.with(Warn, format, args...) }

// Failf says what is wrong.
func (n Name) Failf(format string, args ...any) Check { return n.with(Fail, format, args...) }

// Skipf says why there is nothing to check.
func (n Name) Skipf(format string, args ...any) Check { return n.with(Skip, format, args...) }

// WithFix adds what to do.
func (c Check) WithFix(fix string) Check {
	c.Fix = fix
	return c
}
