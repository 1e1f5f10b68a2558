package manage

import "github.com/treadle-ml/treadle/internal/storage"

// Storage reaches files as the user, with the finder's Hadoop settings, until the finder is closed.
func (f *Finder) Storage() (*storage.Store, error) {
	s, err := f.site(true, f.settings.HadoopFiles)
	if err != nil {
		return nil, err
	}
	return s.store, nil
}
