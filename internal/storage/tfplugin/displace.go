package tfplugin

import (
	"errors"

	"github.com/treadle-ml/treadle/internal/storage"
)

var errDisplaced = errors.New("it or its folder was removed, replaced or renamed while it was open; close it first")

// displace runs a change that renames the path from, or removes it if to is "", and deals with the open files that
// this affects. An open file that is already visible follows a rename. The other affected files fail, since
// closing them would bring the old name back.
func (s *Server) displace(from, to string, change func() error) error {
	names := []string{from}
	if to != "" {
		names = append(names, to)
	}
	affected := s.writersWithin(names...)
	if len(affected) == 0 {
		return change()
	}
	s.displacing.Lock()
	defer s.displacing.Unlock()
	for _, file := range affected {
		file.mu.Lock()
		defer file.mu.Unlock()
		if file.grows {
			file.end(nil)
		}
	}
	if err := change(); err != nil {
		return err
	}
	for _, file := range affected {
		switch rest, isSource := pathWithin(from, file.name); {
		case file.grows && isSource && to != "":
			s.mu.Lock()
			file.name = storage.Join(to, rest)
			s.mu.Unlock()
		case file.grows, isSource && rest != "":
			file.end(errDisplaced)
			file.failure = pathError("write", file.name, errDisplaced)
		}
	}
	return nil
}
