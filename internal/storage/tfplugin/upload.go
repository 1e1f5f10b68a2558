package tfplugin

import "io"

// An upload holds one of the store's writes open, from one request to the next.
type upload struct {
	io.Writer
	outcome chan error
	stored  chan error
}

// startUpload returns once write is ready for content, or has failed.
func startUpload(write func(content func(io.Writer) error) error) (*upload, error) {
	started := &upload{outcome: make(chan error), stored: make(chan error, 1)}
	ready := make(chan io.Writer)
	go func() {
		started.stored <- write(func(file io.Writer) error {
			ready <- file
			return <-started.outcome
		})
	}()
	select {
	case started.Writer = <-ready:
		return started, nil
	case err := <-started.stored:
		return nil, err
	}
}

// end completes the write. Given a reason, it aborts the write instead.
func (u *upload) end(reason error) error {
	u.outcome <- reason
	return <-u.stored
}
