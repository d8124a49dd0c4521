HUB ?= localhost/mizzen
TAG ?= $(VERSION)
ARCH ?= $(shell go env GOARCH)
IMAGE_BIN = out/linux_$(ARCH)
IMAGE_DIR = out/images
MKIMAGE = CGO_ENABLED=0 go run ./tools/mkimage -arch $(ARCH)

.PHONY: images

images: ## Write out/images/pilot.tar and install-cni.tar, named HUB/NAME:TAG, for ARCH. Needs no Docker.
	CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) $(GO_BUILD) -o $(IMAGE_BIN)/ \
		./pilot/cmd/pilot-discovery ./cni/cmd/install-cni ./cni/cmd/istio-cni
	mkdir -p $(IMAGE_DIR)
	$(MKIMAGE) -o $(IMAGE_DIR)/pilot.tar -tag '$(HUB)/pilot:$(TAG)' -user 1337:1337 \
		$(IMAGE_BIN)/pilot-discovery=/usr/local/bin/pilot-discovery
	$(MKIMAGE) -o $(IMAGE_DIR)/install-cni.tar -tag '$(HUB)/install-cni:$(TAG)' \
		$(IMAGE_BIN)/install-cni=/usr/local/bin/install-cni $(IMAGE_BIN)/istio-cni=/opt/cni/bin/istio-cni
