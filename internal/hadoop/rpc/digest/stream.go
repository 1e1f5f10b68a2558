package digest

import "slices"

// maxMessageBytes leaves room for the wrapping within the 64 KiB that Java receives at a time.
const maxMessageBytes = 63 << 10

// Wrapper is a SASL security layer, of this mechanism or another.
type Wrapper interface {
	Wrap(content []byte) ([]byte, error)
	Unwrap(wrapped []byte) ([]byte, error)
}

// Stream carries bytes as wrapped messages.
type Stream struct {
	Wrapper Wrapper
	Send    func(wrapped []byte) error
	Receive func() (wrapped []byte, _ error)

	unread []byte
}

func (s *Stream) Write(data []byte) (written int, _ error) {
	for message := range slices.Chunk(data, maxMessageBytes) {
		wrapped, err := s.Wrapper.Wrap(message)
		if err == nil {
			err = s.Send(wrapped)
		}
		if err != nil {
			return written, err
		}
		written += len(message)
	}
	return written, nil
}

func (s *Stream) Read(into []byte) (int, error) {
	for len(s.unread) == 0 && len(into) > 0 {
		wrapped, err := s.Receive()
		if err == nil {
			s.unread, err = s.Wrapper.Unwrap(wrapped)
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(into, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}
