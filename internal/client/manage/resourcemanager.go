package manage

import (
	"errors"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

// ResourceManager gives the user's cluster and its settings, until the finder is closed. The client is
// nil if no cluster is configured.
func (f *Finder) ResourceManager() (*yarn.Client, hadoopconf.Conf, error) {
	s, err := f.site(false, f.settings.HadoopFiles)
	if errors.Is(err, errNoCluster) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	return s.client, s.submitter.Hadoop, nil
}
