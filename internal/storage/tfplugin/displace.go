package tfplugin

import (
	"errors"

	"github.com/treadle-ml/treadle/internal/storage"
)

var errDisplaced = errors.New("it or its folder was removed, replaced or renamed while it was open; close it first")

// displace makes a change that renames from, or with no target removes it. An open file that is
// visible follows a rename. The others that it concerns fail, or they would bring the old name back.
func (s *Server) displace(from, to string, change func() error) error {
	names := []string{from}
	if to != "" {
		names = append(names, to)
	}
	concerned := s.writersWithin(names...)
	if len(concerned) == 0 {
		return change()
	}
	s.displacing.Lock()
	defer s.displacing.Unlock()
	for _, file := range concerned {
		file.mu.Lock()
		defer file.mu.Unlock()
		if file.grows {
			file.end(nil)
		}
	}
	if err := change(); err != nil {
		return err
	}
	for _, file := range concerned {
		switch rest, isSource := pathWithin(from, file.name); {
		case file.grows && isSource && to != "":
			s.mu.Lock()
			file.name = storage.Join(to, rest)
			s.mu.Unlock()
		case file.grows, isSource && rest != "":
			file.end(errDisplaced)
			file.failure = refusal("write", file.name, errDisplaced)
		}
	}
	return nil
}
