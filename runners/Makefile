# Local servers on loopback. Flink and Kafka need Java 17, and Kafka's jars are fetched with Maven.
PYTHON ?= python3

PRISM_VERSION := v2.76.0
CONDA := micromamba create --yes --quiet --root-prefix '$(CURDIR)/.local/mamba' \
	--override-channels --channel conda-forge
NEEDS_MICROMAMBA := command -v micromamba >/dev/null || { echo "Error: SeaweedFS and Go come from \
	conda-forge. Install micromamba, or name programs that you have in WEED and PRISM."; exit 2; }

.PHONY: flink kafka install install-portable namespaces clean

flink: .local/flink/installed
	@cd .. && $(PYTHON) -m runners.servers flink

kafka: .local/kafka/installed
	@cd .. && $(PYTHON) -m runners.servers kafka

install: .local/flink/installed .local/kafka/installed

# PRISM and WEED may name programs that are already there, and JOB_ENDPOINT replaces Prism.
install-portable: $(if $(PRISM)$(JOB_ENDPOINT),,.local/prism/prism) $(if $(WEED),,.local/seaweed/bin/weed)

namespaces:
	@unshare --map-root-user --net unshare --map-root-user --mount mount -t tmpfs probe /tmp || { \
		echo "The portable suite needs Linux's user, network and mount namespaces, which this" \
			"machine does not allow. Use a virtual machine, or a container that allows them."; exit 2; }

clean:
	rm -rf .local

.local/flink/installed: flink/requirements.txt
	$(PYTHON) -m venv .local/flink
	.local/flink/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

.local/kafka/installed: kafka/pom.xml
	@command -v mvn >/dev/null || { echo "Error: Kafka is fetched with Maven. Install mvn."; exit 2; }
	rm -rf .local/kafka
	mvn --quiet --batch-mode --file $< -DoutputDirectory='$(CURDIR)/.local/kafka' \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	touch $@

# Prism needs Go 1.26 or later.
.local/prism/prism: $(if $(shell go version 2>/dev/null | grep -E 'go1\.(2[6-9]|[3-9][0-9])'),,.local/go/bin/go)
	PATH="$(CURDIR)/.local/go/bin:$$PATH" GOBIN='$(CURDIR)/.local/prism' \
		go install github.com/apache/beam/sdks/v2/go/cmd/prism@$(PRISM_VERSION)

.local/go/bin/go:
	@$(NEEDS_MICROMAMBA)
	$(CONDA) --prefix '$(CURDIR)/.local/go' 'go-nocgo>=1.26'

.local/seaweed/bin/weed:
	@$(NEEDS_MICROMAMBA)
	$(CONDA) --prefix '$(CURDIR)/.local/seaweed' seaweedfs=4.18
