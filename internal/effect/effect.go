// Package effect labels a call with what it does. The gate labels one concrete call, and the checker
// a whole family of calls, with the same function: a rule's wildcard is a word like any other.
package effect

import (
	"encoding/json"

	"countersign/internal/shell"
)

// Action is what a tool does, whatever its agent calls it.
type Action string

// The actions that an agent's tools map onto.
const (
	Shell      Action = "shell"       // runs Command in a POSIX shell
	OtherShell Action = "other-shell" // runs Command in PowerShell or cmd
	ReadFile   Action = "read"        // reads or searches Path
	WriteFile  Action = "write"       // puts Content in Path
	Fetch      Action = "fetch"       // requests URL
	Search     Action = "search"      // searches the web through the agent's own provider
	MCP        Action = "mcp"         // calls Tool on Server with Args
	Several    Action = "several"     // does each of Parts, which Command sums up
	Inert      Action = "inert"       // touches only the conversation: a to-do list, a question
	Foreign    Action = "foreign"     // Tool is not one that we know
)

// Call is one tool call. In a family of calls, shell.Rest stands wherever the caller chooses,
// and Path is a pattern of package glob.
type Call struct {
	Action  Action
	Dir     string // where it runs; the project's root if empty
	Command string
	Path    string // absolute, with forward slashes
	Content string // for a shell, its standard input
	URL     string
	Server  Server
	Tool    string
	Args    json.RawMessage
	Parts   []Call

	Replaces    string // the text that an edit takes out, where the call says
	Unsandboxed bool   // the call asks to run outside the agent's own sandbox
}

// Server is an MCP server, as the user configured it.
type Server struct {
	Name   string
	Launch string // its command line or URL; empty if no configuration was found
}

// Kind is one thing that a call can do.
type Kind string

// The kinds of effect. Each comment says what Target holds.
const (
	ReadUntrusted Kind = "read-untrusted" // where the content comes from
	ReadSecret    Kind = "read-secret"    // a path, or the name of a credential store
	ReadSource    Kind = "read-source"    // a path
	ReadOther     Kind = "read-other"     // a path outside the project
	Send          Kind = "send"           // a host or, with a Scope, the name of a service or remote
	Write         Kind = "write"          // a path
	Delete        Kind = "delete"         // a path, and all below it
	RunCode       Kind = "run-code"       // code that is in the call itself, or that the caller names
	RunFiles      Kind = "run-files"      // a path or pattern that holds code
	Commit        Kind = "commit"         // the repository's folder
	Push          Kind = "push"           // the remote's branch
	Discard       Kind = "discard"        // work that is thrown away; Scope says which
	Change        Kind = "change"         // something beyond the project that can be changed back
	Irreversible  Kind = "irreversible"   // what is acted on, if the call names it; Scope says what sort
	ChangePolicy  Kind = "change-policy"  // a file or setting that decides what runs unasked
	ChangeGate    Kind = "change-gate"    // a file or command of this gate
	Splice        Kind = "splice"         // for a check, text that is put into code: a value, or the names that a pattern finds
	Unknown       Kind = "unknown"        // a program, option or tool that the catalog lacks
	Unresolved    Kind = "unresolved"     // text whose command can't be worked out
)

// Scope narrows a Kind.
type Scope string

// Scopes of Send. With none, Target is a host that the call names.
const (
	Service Scope = "service" // whichever host the tool is configured for
	Public  Scope = "public"  // a service where strangers can read what is posted
	Remote  Scope = "remote"  // a push to one of the project's git remotes
)

// Scopes of Write. With none, the file's content is replaced, and the caller may choose it.
const (
	Append Scope = "append" // what is there stays
	Touch  Scope = "touch"  // a folder, an empty file or a mode: no content
)

// Hooks is the Scope of a ChangePolicy that changes what git runs, rather than what the agent allows.
const Hooks Scope = "git"

// Refs is the Scope of a Splice of what git prints, such as the name of a branch or a tag.
const Refs Scope = "refs"

// Environment is the Scope of a ReadSecret whose Target is a variable.
const Environment Scope = "environment"

// Scopes of Discard.
const (
	Edits     Scope = "edits"     // uncommitted changes to tracked files under Target
	Untracked Scope = "untracked" // untracked files under Target
	Ignored   Scope = "ignored"   // ignored files under Target
	Branch    Scope = "branch"    // the branch Target
	Stash     Scope = "stash"     // a stash entry, or all of them if Target is empty
	Local     Scope = "local"     // state outside git that Target describes: volumes, a crontab
)

// Scopes of Irreversible. A protected Branch is one too.
const (
	Files          Scope = "files" // outside the project, or its .git
	Everything     Scope = "everything"
	Database       Scope = "database"
	Cluster        Scope = "cluster"
	Cloud          Scope = "cloud"
	Infrastructure Scope = "infrastructure"
	Deploy         Scope = "deploy"
	Publish        Scope = "publish"
	Payment        Scope = "payment"
	Forge          Scope = "forge" // a merge, a deletion or a setting at the git host
	System         Scope = "system"
)

// Effect is one thing that a call does, and to what. Paths are absolute. A Target holds shell.Any
// where it isn't known until the call runs, and shell.Rest where the caller chooses it.
type Effect struct {
	Kind   Kind   `json:"kind"`
	Target string `json:"target,omitempty"`
	Scope  Scope  `json:"scope,omitempty"`
	// Program is the catalog's name for what causes the effect, such as "git push" or an MCP tool.
	Program string `json:"program,omitempty"`
	// Option is the option that causes it, if one does.
	Option string `json:"option,omitempty"`
	// Command is the simple command that causes it, with wrappers removed. It is nil for other tools.
	Command *shell.Command `json:"-"`
	// Elsewhere is the host or container that Command runs on, if that isn't this machine.
	Elsewhere string `json:"elsewhere,omitempty"`
	// Steered means that the caller has a say in what is written or sent.
	Steered bool `json:"-"`
	// Creates means that a live call's Write is to a path where there is nothing yet.
	Creates bool `json:"-"`
	// Ref is set for a Push.
	Ref *Ref `json:"-"`
	// Payload is content for a RunFiles target that is certain to make it run {sh}, if any is known.
	Payload string `json:"-"`
}

// Ref is one update that a push asks of a remote.
type Ref struct {
	Dir    string // the repository
	Remote string // a name or URL
	Source string // a local revision; empty to delete Name
	Name   string // the remote's full ref, such as refs/heads/main
	Force  bool
}

// Label is all that a call does.
type Label struct {
	Effects []Effect
	// Scripts are the files that were read to work that out. An approval is bound to their content.
	Scripts []string
	// Commands are the simple commands of a live call, in order, with wrappers removed.
	Commands []*shell.Command
	// Examples show how to use a family's wildcard.
	Examples []Example
}
