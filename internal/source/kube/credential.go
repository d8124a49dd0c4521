package kube

import (
	"context"
	"errors"
	"maps"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// credentialClient reads Secrets and ConfigMaps, one name at a time. Its errors never quote a response's body.
type credentialClient struct{ core coreclient.CoreV1Interface }

// newCredentialClient returns a client with connections of its own, so that its many watches take no HTTP/2 streams
// from the other kinds. It opens another connection whenever the API server's limit of streams is reached.
func newCredentialClient(config *rest.Config) (credentialClient, error) {
	config = rest.CopyConfig(config)
	// client-go shares a transport only among clients with the same dialer.
	config.Dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	config.QPS = -1 // A shared limit would let one namespace delay another.
	core, err := coreclient.NewForConfig(config)
	return credentialClient{core}, err
}

// read returns the object's certificates or [model.NotFound], and the resourceVersion to watch from.
func (c credentialClient) read(ctx context.Context, id model.ID) (*model.Credential, string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	switch id.Kind {
	case model.KindSecret:
		list, err := List(ctx, c.core.Secrets(id.Key.Namespace), Named(id.Key.Name))
		if err != nil {
			return nil, "", withoutBody(err)
		}
		return credentialAmong(list.Items), list.ResourceVersion, nil
	case model.KindConfigMap:
		list, err := List(ctx, c.core.ConfigMaps(id.Key.Namespace), Named(id.Key.Name))
		if err != nil {
			return nil, "", withoutBody(err)
		}
		return credentialAmong(list.Items), list.ResourceVersion, nil
	}
	return nil, "", errors.New("it is neither a Secret nor a ConfigMap")
}

// watch follows an object that read has accepted.
func (c credentialClient) watch(ctx context.Context, id model.ID, version string) (events watch.Interface, err error) {
	options := Named(id.Key.Name)
	options.ResourceVersion = version
	if id.Kind == model.KindSecret {
		events, err = openWatch(ctx, c.core.Secrets(id.Key.Namespace), options)
	} else {
		events, err = openWatch(ctx, c.core.ConfigMaps(id.Key.Namespace), options)
	}
	return events, withoutBody(err)
}

func credentialAmong[T any, O apiPointer[T]](items []T) *model.Credential {
	if len(items) == 0 {
		return model.NotFound
	}
	return credentialOf(O(&items[0]))
}

type apiPointer[T any] interface {
	*T
	runtime.Object
}

// credentialOf returns nil for anything but a Secret or a ConfigMap.
func credentialOf(object runtime.Object) *model.Credential {
	switch object := object.(type) {
	case *corev1.Secret:
		return model.NewCredential(object.Data)
	case *corev1.ConfigMap:
		data := map[string][]byte{}
		maps.Copy(data, object.BinaryData)
		for name, text := range object.Data {
			data[name] = []byte(text)
		}
		return model.NewCredential(data)
	}
	return nil
}

// withoutBody keeps the API server's own errors and those of the network. A decoder's can quote what it was given.
func withoutBody(err error) error {
	_, isStatus := errors.AsType[*apierrors.StatusError](err)
	if err == nil || isStatus && !apierrors.IsUnexpectedServerError(err) || !isStatus && unreachable(err) {
		return err
	}
	return errNotAPIServer
}

// ReadCredential reads the certificates in one Secret or ConfigMap, once. It is for a program that does not keep
// running, and sets nothing in the inputs.
func (s *Source) ReadCredential(ctx context.Context, id model.ID) (*model.Credential, error) {
	credential, _, err := s.credentials.read(ctx, id)
	return credential, err
}
