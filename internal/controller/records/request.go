package records

import (
	"context"
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// showAfter is when a request that Kyverno has not finished is worth a write of its own.
const showAfter = 250 * time.Millisecond

// Send has Kyverno carry out a request for a trigger, and notes how it ended. It returns "" if none was written.
func (d *Draft) Send(ctx context.Context, writer *urwriter.Writer, request urwriter.Request, trigger api.ObjectRef) urwriter.State {
	var (
		final         urwriter.Receipt
		err           error
		written, done = make(chan urwriter.Receipt, 1), make(chan struct{})
	)
	go func() {
		defer close(done)
		final, err = writer.Send(ctx, request, urwriter.Trigger(trigger), func(first urwriter.Receipt) { written <- first })
		close(written)
	}()
	if first, ok := <-written; ok {
		d.setRequest(first, trigger)
		select {
		case <-done:
		case <-time.After(showAfter):
			_ = d.Save(ctx) // Saved again, with its end.
		}
	}
	if <-done; err != nil {
		d.Note("No UpdateRequest was written: %v", err)
		return ""
	}
	d.setRequest(final, trigger)
	return final.State
}

// setRequest records an UpdateRequest, or its end.
func (d *Draft) setRequest(receipt urwriter.Receipt, trigger api.ObjectRef) {
	record := api.UpdateRequest{
		Namespace: receipt.Namespace, Name: receipt.Name, DeleteDownstream: receipt.Delete, Synchronize: receipt.Delete,
		Trigger: trigger, Triggers: int32(receipt.Triggers),
		State: string(receipt.State), Message: Clip(receipt.Message), CreatedAt: *At(receipt.CreatedAt),
	}
	if receipt.State == urwriter.Pending {
		d.Note("Wrote UpdateRequest %s", receipt.Name)
	} else {
		record.FinishedAt = At(receipt.FinishedAt)
		d.Note("UpdateRequest %s ended: %s", receipt.Name, receipt.State)
	}
	requests := slices.DeleteFunc(d.Status.UpdateRequests, func(r api.UpdateRequest) bool { return r.Name == receipt.Name })
	d.Status.UpdateRequests = append(requests[max(0, len(requests)-maxRequests+1):], record)
}

// abandon ends the UpdateRequests that an earlier leader was following.
func (d *Draft) abandon() {
	for i := range d.Status.UpdateRequests {
		if r := &d.Status.UpdateRequests[i]; r.State == string(urwriter.Pending) {
			r.State, r.Message, r.FinishedAt = string(urwriter.Unknown), "gpol-reaper was interrupted while it waited", d.Now()
		}
	}
}
