package local

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A stream is a pipe or a device.
type stream struct {
	file         *os.File
	stop         func() bool
	awaitsWriter bool
}

func (s *stream) Read(buffer []byte) (int, error) {
	if s.awaitsWriter {
		if err := s.awaitWriter(); err != nil {
			return 0, err
		}
		s.awaitsWriter = false
	}
	return s.file.Read(buffer)
}

// awaitWriter polls, since reading a FIFO that no writer has opened yet would find its end.
func (s *stream) awaitWriter() error {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(fd uintptr) bool {
		for {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return ready != 0
			}
		}
	})
}

func (s *stream) Close() error {
	s.stop()
	return s.file.Close()
}
