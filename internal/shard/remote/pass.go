package remote

import (
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/pass"
)

// PassEndpoint takes the requests of the passes that compute statistics.
const PassEndpoint control.RunnerEndpoint[pass.Request, pass.Response] = "/v1/pass"
