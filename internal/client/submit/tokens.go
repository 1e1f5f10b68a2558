package submit

import (
	"context"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// planTokens notes the file systems that a job on a secure cluster needs tokens for.
func (s *submission) planTokens(plan *staging.Plan) {
	m := s.manifest
	if m.Spec.Keytab != "" && !m.Hadoop.UsesKerberos() {
		s.warn("--principal and --keytab have no effect, since hadoop.security.authentication is not kerberos")
	}
	if m.Local || m.User.Proof == nil {
		return
	}
	for _, other := range m.Spec.OtherFileSystems {
		if len(m.Hadoop.HDFSBehind(other)) == 0 {
			s.warn("tony.other.namenodes: " + other +
				" gets no token; write an HDFS as hdfs://HOST:PORT or hdfs://NAMESERVICE")
		}
	}
	for _, path := range slices.Concat([]string{m.Base, m.Hadoop.DefaultFS(), storage.Resolve(m.Base, m.Spec.LogDir)},
		plan.Places(), m.Spec.OtherFileSystems) {
		m.TokenSystems = append(m.TokenSystems, m.Hadoop.HDFSBehind(path)...)
	}
	slices.Sort(m.TokenSystems)
	m.TokenSystems = slices.Compact(m.TokenSystems)
	if strings.EqualFold(m.Hadoop.Get("yarn.log-aggregation-enable"), "true") {
		for _, system := range m.Hadoop.HDFSBehind(storage.Resolve(m.Hadoop.DefaultFS(),
			m.Hadoop.Get("yarn.nodemanager.remote-app-log-dir"))) {
			if !slices.Contains(m.TokenSystems, system) {
				s.warn("YARN cannot keep the containers' logs without a token; add hdfs://" + system +
					" to tony.other.namenodes")
			}
		}
	}
	if m.User.Proof.Kerberos == nil {
		if lacking := m.Delegation().Lacking(); len(lacking) > 0 {
			s.warn("the token file has no token for hdfs://" + strings.Join(lacking,
				" or hdfs://") + ", and without kinit none can be fetched")
		}
	}
}

// addTokens gives a submission to a secure cluster its credentials.
func (t *yarnTarget) addTokens(
	ctx context.Context, manifest *staging.Manifest, submission *yarn.Submission,
) (err error) {
	proof := manifest.User.Proof
	if proof == nil {
		return nil
	}
	renewer, err := t.client.Renewer(ctx)
	if err != nil && proof.Kerberos != nil {
		return jobspec.UsageError{Cause: err}
	}
	submission.Launch.Credentials, submission.KeepTokens, err = manifest.Delegation().Gather(ctx, renewer)
	if err != nil {
		return err
	}
	// With these the submitter can go on reading the job's history when its ticket has expired.
	proof.Add(*submission.Launch.Credentials.ForWorkers())
	return nil
}
