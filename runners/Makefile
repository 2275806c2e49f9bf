# Local servers on loopback. They need Java 17, and Kafka's jars are fetched with Maven.
PYTHON ?= python3

.PHONY: flink kafka install clean

flink: .local/flink/installed
	@cd .. && $(PYTHON) -m runners.servers flink

kafka: .local/kafka/installed
	@cd .. && $(PYTHON) -m runners.servers kafka

install: .local/flink/installed .local/kafka/installed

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
