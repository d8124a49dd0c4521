package cli

import (
	"bufio"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/rotation"
)

func caCommand(target *target) *cobra.Command {
	cmd := group("ca", "Show and rotate the mesh's certificate authority")
	cmd.Long = "Show the certificate authority (CA) that signs the mesh's certificates, or replace its root."
	cmd.Example = `  istioctl x ca status
  istioctl x ca rotate`
	cmd.AddCommand(caStatusCommand(target), caRotateCommand(target))
	return cmd
}

func (t *target) ca(ctx context.Context) (*rotation.CA, error) {
	cluster, err := t.cluster()
	if err != nil {
		return nil, err
	}
	return rotation.Open(ctx, cluster)
}

type caCertificate struct {
	Fingerprint string    `json:"fingerprint"`
	Subject     string    `json:"subject"`
	Expires     time.Time `json:"expires"`
}

func describeCertificate(c *x509.Certificate) caCertificate {
	return caCertificate{rotation.Fingerprint(c), c.Subject.String(), c.NotAfter}
}

func (c caCertificate) String() string {
	return fmt.Sprintf("%s %q, until %s", c.Fingerprint, c.Subject, c.Expires.Format(time.DateOnly))
}

type caStatus struct {
	Source string          `json:"source"`
	Signer caCertificate   `json:"signer"`
	Roots  []caCertificate `json:"roots"`
	// Stage is empty unless a rotation is in progress.
	Stage   pki.Stage         `json:"stage,omitempty"`
	Warning string            `json:"warning,omitempty"`
	Holders []rotation.Holder `json:"holders"`
}

func caStatusCommand(target *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show the CA, its expiry, and the roots that each proxy trusts", Args: cobra.NoArgs,
		Long: `Show the CA's signing certificate, its roots, their expiry, and the stage of any rotation. Then
ask every control plane replica, ztunnel and waypoint which roots it trusts, and whether its
certificates are up to date.`,
		Example: `  istioctl x ca status
  istioctl x ca status -o json`,
	}
	format := choiceFlag(cmd, "output", "o", "the output format", "table", "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ca, err := target.ca(cmd.Context())
		if err != nil {
			return err
		}
		status, progress := caStatus{
			Source: ca.Place(), Signer: describeCertificate(ca.Signer), Warning: ca.Warning(),
		}, "none"
		for _, root := range ca.Trusted {
			status.Roots = append(status.Roots, describeCertificate(root))
		}
		if r := ca.Rotation; r != nil {
			status.Stage, progress = r.Stage, fmt.Sprintf("stage %s (%s), since %s", r.Stage,
				rotation.Describe(r.Stage), r.Since.Local().Format(time.DateTime))
		}
		if status.Warning != "" {
			warn(cmd, status.Warning)
		}
		// The CA is worth showing when the control plane is down.
		status.Holders, err = ca.Holders(cmd.Context())
		out := cmd.OutOrStdout()
		if format.structured() {
			return errors.Join(writeStructured(out, format, status), err)
		}
		fmt.Fprintf(out, "CA:         %s\nSigns with: %s\n", status.Source, status.Signer)
		for _, root := range status.Roots {
			fmt.Fprintf(out, "Trusts:     %s\n", root)
		}
		fmt.Fprintf(out, "Rotation:   %s\n\n", progress)
		rows := [][]string{{"KIND", "NAME", "TRUSTS", "STATE"}}
		for _, h := range status.Holders {
			state := "up to date"
			switch {
			case h.NoEvidence != "":
				state = "cannot be checked: " + h.NoEvidence
			case !h.RenewsBy.IsZero():
				state = h.Behind + "; renews by " + h.RenewsBy.Local().Format(time.DateTime)
			case h.Behind != "":
				state = h.Behind
			}
			rows = append(rows, []string{h.Kind, h.Name, cmp.Or(strings.Join(h.Roots, ","), "-"), state})
		}
		return errors.Join(writeTable(out, rows), err)
	}
	return cmd
}

type caRotate struct {
	target            *target
	options           rotation.Options
	until             *choice
	to                string
	yes               bool
	lifetime, timeout time.Duration
}

func caRotateCommand(target *target) *cobra.Command {
	r := &caRotate{target: target}
	cmd := &cobra.Command{
		Use: "rotate", Short: "Replace the root certificate without an outage", Args: cobra.NoArgs, RunE: r.run,
		Long: `Replace the root certificate in three stages:

  trust  proxies trust both the old root and the new one
  sign   the CA signs with the new root
  drop   proxies stop trusting the old root

Each stage waits until every proxy has renewed its certificates. That takes half of a
certificate's lifetime, which is 12 hours by default. You can stop the command at any time. Run it
again to continue, or add --undo to go back.`,
		Example: `  istioctl x ca rotate
  istioctl x ca rotate --to new-ca/ --until sign
  istioctl x ca rotate --undo`,
	}
	r.until = choiceFlag(cmd, "until", "", "stop after reaching this stage", "end", string(pki.Trust), string(pki.Sign),
		string(pki.Drop))
	flags := cmd.Flags()
	flags.StringVar(&r.to, "to", "",
		"a folder with the new CA's ca-cert.pem, ca-key.pem, cert-chain.pem and root-cert.pem (default a new "+
			"self-signed root)")
	flags.BoolVar(&r.options.Undo, "undo", false, "undo a rotation that is in progress, and return to the old CA")
	flags.BoolVar(&r.options.Force, "force", false, "do not wait for proxies whose certificates cannot be checked")
	flags.BoolVarP(&r.yes, "skip-confirmation", "y", false, "do not ask for confirmation")
	flags.DurationVar(&r.lifetime, "cert-lifetime", 0,
		"limit the lifetime of certificates during the rotation, which makes the later stages faster")
	flags.DurationVar(&r.timeout, "timeout", 0, "stop after this long (default never)")
	cmd.MarkFlagsMutuallyExclusive("to", "undo")
	return cmd
}

func (r *caRotate) run(cmd *cobra.Command, _ []string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	ca, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	// The old CA may have expired by now.
	if old, err := ca.Rotation.Bundle(pki.Before); err == nil {
		fmt.Fprintln(out, "Old CA:", describeCertificate(old.Signer))
	}
	next, err := ca.Rotation.Bundle(pki.Drop)
	if err == nil {
		fmt.Fprintln(out, "New CA:", describeCertificate(next.Signer))
		if len(next.Bridge) == 0 && !r.options.Undo {
			warn(cmd,
				"the old CA is not allowed to cross-sign the new one. In the stage sign, a proxy can reach the "+
					"control plane only after kubelet has updated its root certificate file, and istioctl cannot "+
					"check that. Use --until trust, and wait a few minutes before you continue")
		}
	}
	if !r.yes {
		fmt.Fprintf(out, "%s the CA in %s, from the stage %s? [y/N] ",
			map[bool]string{false: "Rotate", true: "Undo the rotation of"}[r.options.Undo], ca.Place(),
			ca.Rotation.Stage)
		if err := confirm(ctx, bufio.NewReader(cmd.InOrStdin())); err != nil {
			return err
		}
	}
	if r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("--timeout %s", r.timeout))
		defer cancel()
	}
	if r.until.value != "end" {
		r.options.Until = pki.Stage(r.until.value)
	}
	r.options.Report = func(text string) { fmt.Fprintln(out, text) }
	return ca.Run(ctx, r.options)
}

func (r *caRotate) prepare(ctx context.Context) (ca *rotation.CA, err error) {
	if r.lifetime != 0 && r.lifetime < pki.ShortestLifetime {
		return nil, fmt.Errorf("--cert-lifetime must be at least %s", pki.ShortestLifetime)
	}
	var next pki.Files
	if r.to != "" {
		if next, err = pki.ReadFolder(r.to); err != nil {
			return nil, fmt.Errorf("--to: %w", err)
		}
	}
	if ca, err = r.target.ca(ctx); err != nil {
		return nil, err
	}
	if ca.Rotation == nil && r.options.Undo {
		return nil,
			errors.New("no rotation is in progress, so there is nothing to undo. A finished rotation deletes the old " +
				"key. If you kept a copy of the old CA, rotate to it with --to")
	}
	if err := ca.Prepare(next); err != nil {
		return nil, err
	}
	ca.Rotation.Lifetime = cmp.Or(r.lifetime, ca.Rotation.Lifetime)
	return ca, nil
}
