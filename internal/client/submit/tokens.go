package submit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// PlanTokens notes in the manifest the file systems for which a job on a secure cluster needs tokens. It must be called
// before the plan is staged, whether the cluster is secure or not.
func PlanTokens(m *jobmanifest.Manifest, plan *staging.Plan) (warnings []string) {
	warnf := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if m.Spec.Keytab != "" && !m.Hadoop.UsesKerberos() {
		warnf("--principal and --keytab have no effect, since hadoop.security.authentication is not kerberos")
	}
	if m.Local || m.User.Proof == nil {
		return warnings
	}
	for _, other := range m.Spec.OtherFileSystems {
		if len(m.Hadoop.HDFSBehind(other)) == 0 {
			warnf("tony.other.namenodes: %s gets no token; write an HDFS as hdfs://HOST:PORT or hdfs://NAMESERVICE",
				other)
		}
	}
	ownPaths := []string{m.Base, m.Hadoop.DefaultFS(), storage.Resolve(m.Base, m.Spec.LogDir)}
	for _, path := range slices.Concat(ownPaths, plan.Places(), m.Spec.OtherFileSystems) {
		m.TokenSystems = append(m.TokenSystems, m.Hadoop.HDFSBehind(path)...)
	}
	slices.Sort(m.TokenSystems)
	m.TokenSystems = slices.Compact(m.TokenSystems)
	if strings.EqualFold(m.Hadoop.Get("yarn.log-aggregation-enable"), "true") {
		logFolder := storage.Resolve(m.Hadoop.DefaultFS(), m.Hadoop.Get("yarn.nodemanager.remote-app-log-dir"))
		for _, system := range m.Hadoop.HDFSBehind(logFolder) {
			if !slices.Contains(m.TokenSystems, system) {
				warnf("YARN cannot keep the containers' logs without a token; add hdfs://%s to tony.other.namenodes",
					system)
			}
		}
	}
	if m.User.Proof.Kerberos == nil {
		if lacking := m.Delegation().MissingTokens(); len(lacking) > 0 {
			warnf("the token file has no token for hdfs://%s, and without kinit none can be fetched",
				strings.Join(lacking, " or hdfs://"))
		}
	}
	return warnings
}

// addTokens adds the job's credentials to a submission, if the cluster is secure.
func (t *yarnTarget) addTokens(
	ctx context.Context, manifest *jobmanifest.Manifest, submission *yarn.Submission,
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
	// With these tokens the client can go on reading the job's history after its Kerberos ticket has expired.
	proof.Add(*submission.Launch.Credentials.ForWorkers())
	return nil
}
