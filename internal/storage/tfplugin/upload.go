package tfplugin

import "io"

// queuedChunks lets storage go on while TensorFlow prepares the next 4 MiB of a checkpoint.
const queuedChunks = 16

// An upload holds one of the store's writes open, from one request to the next. It writes behind its caller, who so
// learns of a failure a little later.
type upload struct {
	// queue has the used parts of buffers from the pool of chunks. A nil in it asks for a value on caughtUp.
	queue    chan []byte
	caughtUp chan struct{}
	// reason is set before the queue is closed, and outcome before stored is.
	reason, outcome error
	stored          chan struct{}
}

// startUpload returns once write is ready for content, or has failed.
func startUpload(write func(content func(io.Writer) error) error) (*upload, error) {
	started := &upload{
		queue: make(chan []byte, queuedChunks), caughtUp: make(chan struct{}), stored: make(chan struct{}),
	}
	ready := make(chan struct{})
	go func() {
		defer close(started.stored)
		started.outcome = write(func(file io.Writer) error {
			ready <- struct{}{}
			return started.drain(file)
		})
	}()
	select {
	case <-ready:
		return started, nil
	case <-started.stored:
		return nil, started.outcome
	}
}

func (u *upload) drain(file io.Writer) error {
	for data := range u.queue {
		if data == nil {
			u.caughtUp <- struct{}{}
			continue
		}
		_, err := file.Write(data)
		chunks.Put((*[chunkBytes]byte)(data[:chunkBytes]))
		if err != nil {
			return err
		}
	}
	return u.reason
}

// Write queues a copy of data. It fails soon after something could not be stored.
func (u *upload) Write(data []byte) (written int, _ error) {
	for written < len(data) {
		chunk := chunks.Get().(*[chunkBytes]byte)
		n := copy(chunk[:], data[written:])
		select {
		case u.queue <- chunk[:n]:
			written += n
		case <-u.stored:
			return written, u.outcome
		}
	}
	return written, nil
}

// catchUp waits until storage has taken all that is queued, or has failed.
func (u *upload) catchUp() error {
	select {
	case u.queue <- nil:
	case <-u.stored:
		return u.outcome
	}
	select {
	case <-u.caughtUp:
		return nil
	case <-u.stored:
		return u.outcome
	}
}

// end completes the write. Given a reason, it aborts the write instead.
func (u *upload) end(reason error) error {
	u.reason = reason
	close(u.queue)
	<-u.stored
	return u.outcome
}
