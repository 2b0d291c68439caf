package gate

import "countersign/internal/ledger"

// An agent reads these, and must not learn an answer from them. So apart from a signer's reason or a
// fault, they quote nothing of the call or its record, and hold no number.

// Message says why a call didn't run.
func (d Decision) Message() string {
	switch {
	case d.Outcome == ledger.Repeated && d.Second != "":
		return "a second person refused this call a moment ago (" + d.Note + "), and that is final."
	case d.Outcome == ledger.Unanswered && d.By != "":
		return "this call has one signature and needs a second person's, but " + d.Note + ". The first signature stands for now."
	case d.Outcome == ledger.Voided && d.Note == ErrLapsed.Error():
		return "the approval is void, because " + d.Note + ". Retry the call to have it signed again."
	case d.Note == errCommitFirst.Error():
		return "nothing has run: " + d.Note + "."
	}
	switch d.Outcome {
	case ledger.Refused:
		return "this call was refused (" + d.Note + ")."
	case ledger.Repeated:
		return "this call was refused a moment ago (" + d.Note + "), so nobody was asked. A person can lift that with `countersign review --reopen`."
	case ledger.Flooded:
		return "too many calls are waiting or were just refused, so nobody was asked. A person can clear them with `countersign review --reopen`."
	case ledger.Forbidden:
		return "this call is forbidden (" + d.Why + "), and nobody can approve it. A person who wants it done must do it by hand."
	case ledger.Unanswered:
		return "this call needs a person's signature, and nobody answered. It can still be approved with `countersign review`."
	case ledger.Stopped:
		return "this agent was stopped, and every call is denied until a person runs `countersign resume`."
	case ledger.Voided:
		return "the approval is void, because what this call would do changed after it was shown. Retry it to have the new record signed."
	}
	return "this call is blocked because the gate failed: " + d.Note + "."
}

// ForAgent is Message, with what an agent should do next.
func (d Decision) ForAgent() string {
	switch {
	case d.Outcome == ledger.Voided || d.Note == errCommitFirst.Error(): // the message says it
		return d.Message()
	case d.Outcome == ledger.Unanswered:
		return d.Message() + " Stop and wait for a person; once they have approved it, or are there to answer, retry the identical call."
	case d.Outcome == ledger.Failed:
		return d.Message() + " Tell the user, who may have to mend this in a terminal of their own."
	}
	return d.Message() + " Don't retry it or get there another way: tell the user, and wait."
}
