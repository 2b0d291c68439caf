package gemini

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/confine"
	"countersign/internal/jsonedit"
	"countersign/internal/textfile"
)

// The agent has no flag for settings, and takes a system file only from root. So a run has its own
// copy of the user's settings, and doesn't start if another file would turn the hook off.

// runSettings returns the user's settings as a run needs them, and whether they are so already.
func runSettings(self string) (text []byte, same bool, _ error) {
	file := userFolder() + "/settings.json"
	old, err := textfile.ReadBytes(file, agent.MaxSettings)
	if err == nil || agent.Absent(err) {
		text, _, err = addHook(old, jsonedit.Vacancy{}, self)
	}
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", file, err)
	}
	f, err := jsonedit.Parse(text)
	if err != nil {
		return nil, false, err
	}
	f.Set(false, "privacy", "usageStatisticsEnabled") // their host would be held
	return f.Bytes(), bytes.Equal(f.Bytes(), old), nil
}

// Launch implements agent.Runner.
func (Agent) Launch(l agent.Launch, args []string, env map[string]string) ([]string, error) {
	for _, f := range hindrances(l.Dir) {
		switch {
		case f.Level == agent.Broken:
			return nil, fmt.Errorf("%s: %s; %s", f.File, f.What, f.Fix)
		case !slices.Contains(args, "--skip-trust"):
			return nil, errors.New("the agent runs no hook in a folder that it doesn't trust; start it here once by itself and trust the folder, or pass it --skip-trust")
		}
	}
	if slices.Contains(args, "--skip-trust") {
		env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
	}
	text, same, err := runSettings(l.Binary)
	if err != nil || same || l.Confined {
		return args, err
	}
	env[homeVariable] = l.Scratch + "/gemini"
	folder := env[homeVariable] + "/.gemini"
	errs := []error{os.MkdirAll(userFolder()+"/tmp", 0o700), os.MkdirAll(folder, 0o700), os.WriteFile(folder+"/settings.json", text, 0o600)}
	entries, err := os.ReadDir(userFolder())
	for _, entry := range entries {
		if name := entry.Name(); name != "settings.json" {
			errs = append(errs, os.Symlink(userFolder()+"/"+name, folder+"/"+name))
		}
	}
	return args, errors.Join(append(errs, err)...)
}

// ModelHosts implements agent.Runner.
func (Agent) ModelHosts() boundary.Hosts {
	hosts := boundary.Hosts{"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"}
	for _, name := range []string{"GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT"} {
		if url := os.Getenv(name); url != "" {
			hosts = append(hosts, boundary.Host(url))
		}
	}
	if os.Getenv("GOOGLE_GENAI_USE_VERTEXAI") != "" {
		hosts = append(hosts, "aiplatform.googleapis.com", cmp.Or(os.Getenv("GOOGLE_CLOUD_LOCATION"), "us-central1")+"-aiplatform.googleapis.com")
	}
	return hosts
}

func shadow() agent.Shadow {
	return agent.Shadow{
		Folder: userFolder(), KeptFolders: "tmp", KeptFiles: "oauth_creds.json google_accounts.json",
		Private:       "settings.json projects.json state.json trusted_hooks.json history",
		SealedFolders: "extensions policies agents commands", SealedFiles: "trustedFolders.json .env", Blank: "{}\n",
	}
}

// Sealed implements agent.Runner.
func (Agent) Sealed(dir string) []string {
	return append(shadow().Sealed(dir+"/.gemini"), dir+"/.gemini/settings.json", userFolder()+"/settings.json")
}

// Needed implements agent.Runner.
func (Agent) Needed() []string { return []string{userFolder(), path.Dir(systemSettings())} }

// Swaps implements agent.Runner.
func (Agent) Swaps(self, scratch string) ([]confine.Swap, error) {
	text, _, err := runSettings(self)
	if err != nil {
		return nil, err
	}
	swaps, err := shadow().LayOut(scratch + "/gemini")
	if err != nil {
		return nil, err
	}
	// The agent runs the programs that it has downloaded to tmp/bin.
	settings, programs := scratch+"/gemini-settings.json", swaps[0].To+"/tmp/bin"
	swaps = append(swaps, confine.Swap{From: settings, To: swaps[0].To + "/settings.json"}, confine.Swap{From: programs, To: programs})
	return swaps, errors.Join(os.WriteFile(settings, text, 0o600), os.MkdirAll(programs, 0o700))
}
