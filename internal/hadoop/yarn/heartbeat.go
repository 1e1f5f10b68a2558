package yarn

import (
	"cmp"
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// heartbeat numbers allocate requests. The ResourceManager answers a repeated number from its cache
// without reading the request, so a request that may have arrived can only be sent again unchanged.
type heartbeat struct {
	responseID int32
	unanswered *wire.AllocateRequest
	sent       []Ask // in the unanswered request
	asks       []Ask // waiting behind it
	releases   []*wire.ContainerId

	// A ResourceManager that restarts forgets the asks that it has yet to grant, and the releases
	// that it has yet to carry out.
	open      map[int64]Ask
	releasing map[ContainerID]bool

	// placed has the placed asks that were sent, by id. The ResourceManager refuses to cancel one,
	// even after granting it, unless all but the count is repeated.
	placed map[int64]Ask
	// blacklist has the node names that the ResourceManager is known to avoid.
	blacklist []string
}

func newHeartbeat() heartbeat {
	return heartbeat{open: map[int64]Ask{}, releasing: map[ContainerID]bool{}, placed: map[int64]Ask{}}
}

func (h *heartbeat) queue(asks []Ask, release []ContainerID) {
	h.asks = append(h.asks, asks...)
	for _, id := range release {
		h.releases = append(h.releases, id.toWire())
	}
}

func (h *heartbeat) request(blacklist []string, withAsks bool) *wire.AllocateRequest {
	if h.unanswered != nil {
		return h.unanswered
	}
	h.unanswered = &wire.AllocateRequest{ResponseId: new(h.responseID), Releases: h.releases}
	if withAsks {
		h.sent, h.asks = h.asks, nil
	}
	for _, ask := range h.sent {
		h.add(ask)
	}
	if !slices.Equal(blacklist, h.blacklist) {
		h.unanswered.Blacklist = &wire.AllocateRequest_Blacklist{
			Additions: blacklist, Removals: without(h.blacklist, blacklist),
		}
	}
	h.releases = nil
	return h.unanswered
}

func (h *heartbeat) add(ask Ask) {
	earlier, wasPlaced := h.placed[ask.ID]
	switch {
	case ask.Cancel && wasPlaced:
		earlier.Cancel = true
		h.unanswered.PlacedAsks = append(h.unanswered.PlacedAsks, earlier.toPlacedWire())
	case !ask.Cancel && ask.isPlaced():
		h.placed[ask.ID] = ask
		h.unanswered.PlacedAsks = append(h.unanswered.PlacedAsks, ask.toPlacedWire())
	case !ask.Cancel && ask.Node != nil:
		h.unanswered.Asks = append(h.unanswered.Asks, ask.toNodeWire()...)
	default:
		h.unanswered.Asks = append(h.unanswered.Asks, ask.toWire())
	}
}

func (h *heartbeat) answered(response *wire.AllocateResponse) {
	if change := h.unanswered.GetBlacklist(); change != nil {
		h.blacklist = change.GetAdditions()
	}
	apply(h.open, h.sent)
	for _, container := range response.GetGranted() {
		delete(h.open, container.GetAskId())
	}
	for _, rejection := range response.GetRejected() {
		delete(h.open, rejection.GetAsk().GetId())
	}
	for _, id := range h.unanswered.GetReleases() {
		h.releasing[containerIDFromWire(id)] = true
	}
	for _, status := range response.GetCompleted() {
		delete(h.releasing, containerIDFromWire(status.GetId()))
	}
	h.responseID = response.GetResponseId()
	h.unanswered, h.sent = nil, nil
}

// requeue queues again the asks and releases of a request that had no effect.
func (h *heartbeat) requeue() {
	for _, ask := range h.sent {
		if _, delivered := h.open[ask.ID]; !delivered && !ask.Cancel {
			delete(h.placed, ask.ID)
		}
	}
	h.asks = latestPerID(slices.Concat(h.sent, h.asks))
	h.releases = slices.Concat(h.unanswered.GetReleases(), h.releases)
	h.unanswered, h.sent = nil, nil
}

func (h *heartbeat) refused() {
	h.requeue()
	h.asks, h.releases = nil, nil
}

// resetAfterRestart queues all open asks and releases again, since a restarted ResourceManager knows only which
// containers run.
func (h *heartbeat) resetAfterRestart() {
	h.requeue()
	fresh := newHeartbeat()
	apply(h.open, h.asks)
	fresh.releases = h.releases
	fresh.queue(byID(h.open), slices.Collect(maps.Keys(h.releasing)))
	*h = fresh
}

func apply(open map[int64]Ask, changes []Ask) {
	for _, ask := range changes {
		open[ask.ID] = ask
		if ask.Cancel {
			delete(open, ask.ID)
		}
	}
}

// latestPerID keeps only the latest change to each ask.
func latestPerID(asks []Ask) []Ask {
	last := map[int64]Ask{}
	for _, ask := range asks {
		last[ask.ID] = ask
	}
	return byID(last)
}

func byID(asks map[int64]Ask) []Ask {
	return slices.SortedFunc(maps.Values(asks), func(a, b Ask) int { return cmp.Compare(a.ID, b.ID) })
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}
