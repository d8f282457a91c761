"""Seeded random clusters, plugin args and pods, with something for every plugin to judge."""

import random

from berthctl.sandbox.nodes import node_manifest
from tests.support.builders import (
    PREFERRED,
    REQUIRED,
    container,
    container_status,
    expression,
    resource,
)

ZONE, HOST, GPU = "topology.kubernetes.io/zone", "kubernetes.io/hostname", "example.com/gpu"
NAMESPACES = {"red": {"tier": "a"}, "green": {"tier": "a"}, "blue": {"tier": "b"}}
APPS = ["web", "db", "cache", "batch", "api"]
IMAGES = ["busybox", "models:v1", "registry.invalid:5000/tool"]
CSI, DRIVER, DRA, STORAGE = (
    "disk.example.com",
    "gpu.example.com",
    "resource.k8s.io/v1",
    "storage.k8s.io/v1",
)
SELECTORS = [
    f'device.attributes["{DRIVER}"].model == "large"',
    f'device.attributes["{DRIVER}"].index < 2 '
    f'|| device.attributes["{DRIVER}"]["model"] in ["small"]',
    f'device.capacity["{DRIVER}"].memory.compareTo(quantity("20Gi")) >= 0',
    f'!device.attributes["{DRIVER}"].model.startsWith("l")',
]


def within(namespace, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}


class World(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.node_names = [f"n{number}" for number in range(self.randint(12, 40))]

    def maybe(self, chance):
        return self.random() < chance

    def some(self, make, most):
        return [make() for _ in range(self.randint(1, most))]

    def plugin_config(self):
        resources = [{"name": "cpu", "weight": self.randint(1, 3)}, {"name": "memory", "weight": 1}]
        resources += [{"name": GPU, "weight": 2}] * self.maybe(0.5)
        kind = self.choice(
            ["LeastAllocated", "LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
        )
        strategy = {"type": kind, "resources": resources}
        if kind == "RequestedToCapacityRatio":
            points = sorted(self.sample(range(101), 3))
            shape = [{"utilization": point, "score": self.randint(0, 10)} for point in points]
            strategy["requestedToCapacityRatio"] = {"shape": shape}
        args = {
            "NodeResourcesFit": {
                "scoringStrategy": strategy,
                "ignoredResources": [GPU] * self.maybe(0.1),
            },
            "NodeResourcesBalancedAllocation": {
                "resources": [{"name": r["name"], "weight": 1} for r in resources]
            },
            "InterPodAffinity": {
                "hardPodAffinityWeight": self.choice([0, 1, 1, 30]),
                "ignorePreferredTermsOfExistingPods": self.maybe(0.2),
            },
        }
        if self.maybe(0.3):
            defaults = [self.spread(ZONE, "DoNotSchedule"), self.spread("rack", "ScheduleAnyway")]
            args["PodTopologySpread"] = {"defaultingType": "List", "defaultConstraints": defaults}
        if self.maybe(0.2):
            added = self.node_preferences() | {
                REQUIRED: {
                    "nodeSelectorTerms": [{"matchExpressions": [expression("rack", "NotIn", "r0")]}]
                }
            }
            args["NodeAffinity"] = {"addedAffinity": added}
        return [{"name": name, "args": given} for name, given in args.items()]

    def objects(self):
        """In waves, each of which needs the one before."""
        namespaces = [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
            for name, labels in NAMESPACES.items()
        ]
        overhead = {"podFixed": {"cpu": "250m", "memory": "100Mi"}}
        selectors = [{"cel": {"expression": f'device.driver == "{DRIVER}"'}}]
        rest = [
            resource("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead=overhead),
            resource(DRA, "DeviceClass", "gpu", spec={"selectors": selectors}),
        ]
        for name in self.node_names:
            rest += self.node(name)
        for namespace in NAMESPACES:
            rest += [within(namespace, resource("v1", "ServiceAccount", "default"))]
            rest += [within(namespace, self.service(app)) for app in self.sample(APPS, 2)]
            rest += [within(namespace, self.claim_template(f"t{number}")) for number in range(4)]
            for number in range(10):
                rest += self.volume(namespace, f"c{number}")
        return namespaces, rest

    def node(self, name):
        labels = {"size": str(self.randint(1, 9))}
        for key, values, chance in (
            (ZONE, ["za", "zb", "zc"], 0.9),
            ("rack", [f"r{number}" for number in range(6)], 0.85),
            ("failure-domain.beta.kubernetes.io/zone", ["za", "zb"], 0.1),
        ):
            if self.maybe(chance):
                labels[key] = self.choice(values)
        room = {
            "cpu": self.choice(["2", "4", "7500m", "16"]),
            "memory": self.choice(["4Gi", "8G", "32Gi"]),
            "ephemeral-storage": "10Gi",
            "pods": self.choice(["6", "30", "110"]),
        } | ({GPU: str(self.randint(1, 8))} if self.maybe(0.4) else {})
        node = node_manifest(name, room, labels)
        effects = ["NoSchedule", "PreferNoSchedule", "PreferNoSchedule", "NoExecute"]
        taints = [
            {"key": key, "value": self.choice("xy"), "effect": self.choice(effects)}
            for key in ("t1", "t2")
            if self.maybe(0.2)
        ]
        node["spec"] = {"taints": taints, "unschedulable": self.maybe(0.07)}
        sizes = {"busybox:latest": 10**8, "models:v1": 3 * 10**9, f"{IMAGES[2]}:latest": 7 * 10**8}
        node["status"]["images"] = [
            {"names": [i], "sizeBytes": n} for i, n in sizes.items() if self.maybe(0.3)
        ]
        yield node
        if self.maybe(0.8):
            driver = {"name": CSI, "nodeID": name, "allocatable": {"count": self.randint(0, 3)}}
            yield resource(STORAGE, "CSINode", name, spec={"drivers": [driver]})
        if self.maybe(0.2):
            source = {"persistentVolumeName": f"red-c{self.randrange(10)}"}
            yield resource(
                STORAGE,
                "VolumeAttachment",
                name,
                spec={"attacher": CSI, "nodeName": name, "source": source},
            )
        for generation in range(self.choice([0, 1, 1, 2])):
            devices = [self.device(index) for index in range(self.randint(1, 4))]
            pool = {"name": name, "generation": generation, "resourceSliceCount": 1}
            spec = {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
            yield resource(DRA, "ResourceSlice", f"{name}-{generation}", spec=spec)

    def device(self, index):
        attributes = {"index": {"int": index}, "model": {"string": self.choice(["small", "large"])}}
        capacity = {"memory": {"value": self.choice(["16Gi", "20Gi", "80G"])}}
        return {"name": f"d{index}", "attributes": attributes, "capacity": capacity}

    def claim_template(self, name):
        def request(number):
            chosen = self.sample(SELECTORS, self.randint(0, 1))
            selectors = [{"cel": {"expression": text}} for text in chosen]
            exactly = {
                "deviceClassName": "gpu",
                "count": self.choice([1, 1, 2]),
                "selectors": selectors,
            }
            return {"name": f"r{number}", "exactly": exactly}

        requests = [request(number) for number in range(self.choice([1, 1, 2]))]
        return resource(
            DRA, "ResourceClaimTemplate", name, spec={"spec": {"devices": {"requests": requests}}}
        )

    def service(self, app):
        return resource("v1", "Service", app, spec={"clusterIP": "None", "selector": {"app": app}})

    def volume(self, namespace, claim_name):
        name = f"{namespace}-{claim_name}"
        modes = [self.choice(["ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"])]
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": modes,
            "csi": {"driver": CSI, "volumeHandle": name},
            "claimRef": {"namespace": namespace, "name": claim_name},
        }
        if self.maybe(0.4):
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": self.some(self.node_term, 2)}}
        volume = resource("v1", "PersistentVolume", name, spec=spec)
        if self.maybe(0.4):
            key = self.choice([ZONE, "failure-domain.beta.kubernetes.io/zone"])
            volume["metadata"]["labels"] = {key: self.choice(["za", "zb__zc"])}
        if self.maybe(0.95):
            yield volume
        spec = {"accessModes": modes, "resources": {"requests": {"storage": "1Gi"}}}
        claim = within(namespace, resource("v1", "PersistentVolumeClaim", claim_name, spec=spec))
        if self.maybe(0.93):
            spec["volumeName"] = name
            claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        yield claim

    def resident(self, name):
        """A pod that is on a node from the start, and a status for it or None."""
        pod = self.pod(name, with_devices=False)
        pod["spec"]["nodeName"] = self.choice(self.node_names)
        if self.maybe(0.1):
            return pod, {"phase": "Succeeded"}
        if self.maybe(0.25) and "resources" not in pod["spec"]:
            actual = {
                "resources": {"requests": self.requests()},
                "allocatedResources": self.requests(),
            }
            refused = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
            statuses = [container_status("c0", running={}) | actual]
            return pod, {"containerStatuses": statuses, "conditions": refused * self.maybe(0.3)}
        return pod, None

    def pod(self, name, with_devices=True):
        labels = {"app": self.choice(APPS), "version": self.choice("12")}
        spec = {"containers": [self.container(f"c{n}") for n in range(self.choice([1, 1, 2]))]}
        affinity = spec["affinity"] = {}
        if self.maybe(0.2):
            spec["initContainers"] = [
                self.container(f"i{n}") | ({"restartPolicy": "Always"} if self.maybe(0.5) else {})
                for n in range(self.randint(1, 3))
            ]
        elif self.maybe(0.08):
            spec["resources"] = {"requests": self.choice([{"cpu": "2500m"}, {"memory": "3Gi"}])}
        if self.maybe(0.08):
            spec["runtimeClassName"] = "vm"
        if self.maybe(0.1):
            spec["nodeSelector"] = {ZONE: self.choice(["za", "zb"])}
        if self.maybe(0.2):
            terms = self.some(lambda: self.node_term(by_name=True), 2)
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if self.maybe(0.25):
            affinity["nodeAffinity"] = affinity.get("nodeAffinity", {}) | self.node_preferences()
        if self.maybe(0.4):
            spec["tolerations"] = self.some(self.toleration, 2)
        for kind, chance in (("podAffinity", 0.12), ("podAntiAffinity", 0.1)):
            rules = affinity[kind] = {}
            if self.maybe(chance):
                keys = [HOST, HOST, HOST, "rack"] if "Anti" in kind else [HOST, ZONE, "rack"]
                rules[REQUIRED] = self.some(lambda keys=keys: self.pod_term(keys), 2)
            if self.maybe(0.15):
                rules[PREFERRED] = self.some(
                    lambda: {
                        "weight": self.randint(1, 100),
                        "podAffinityTerm": self.pod_term([HOST, ZONE, "rack"]),
                    },
                    2,
                )
        if self.maybe(0.35):
            spec["topologySpreadConstraints"] = [
                self.spread(key, self.choice(["DoNotSchedule", "ScheduleAnyway"]))
                | self.selecting(labels["app"])
                for key in self.sample([HOST, ZONE, "rack"], self.randint(1, 2))
            ]
        if self.maybe(0.18):
            claims = self.sample(range(11), self.randint(1, 2))
            spec["volumes"] = [
                {"name": f"v{n}", "persistentVolumeClaim": {"claimName": f"c{n}"}} for n in claims
            ]
        if with_devices and self.maybe(0.1):
            templates = self.sample(range(4), self.choice([1, 1, 2]))
            spec["resourceClaims"] = [
                {"name": f"d{n}", "resourceClaimTemplateName": f"t{n}"} for n in templates
            ]
        metadata = {"name": name, "namespace": self.choice(list(NAMESPACES)), "labels": labels}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def requests(self):
        sizes = {"cpu": ["0", "50m", "333m", "1"], "memory": ["64Mi", "300M", "1Gi"]}
        return {name: self.choice(options) for name, options in sizes.items() if self.maybe(0.8)}

    def container(self, name):
        made = container(name, self.requests(), image=self.choice(IMAGES))
        if self.maybe(0.06):
            made["resources"]["limits"] = {GPU: str(self.randint(1, 3))}
        if self.maybe(0.06):
            made["resources"]["requests"]["ephemeral-storage"] = "4Gi"
        if name in ("c0", "i0") and self.maybe(0.1):
            port = {
                "containerPort": 80,
                "hostPort": 80 + (name == "i0"),
                "protocol": self.choice(["TCP", "UDP"]),
            }
            made["ports"] = [port | {"hostIP": self.choice(["", "127.0.0.2", "127.0.0.3"])}]
        return made

    def toleration(self):
        key = self.choice(["t1", "t2", "node.kubernetes.io/unschedulable", ""])
        effect = self.choice(["", "", "NoSchedule", "PreferNoSchedule", "NoExecute"])
        how = {"value": self.choice("xy")} if key and self.maybe(0.5) else {"operator": "Exists"}
        return {"key": key, "effect": effect} | how

    def node_term(self, by_name=False):
        if by_name and self.maybe(0.2):
            operator = self.choice(["In", "NotIn"])
            return {
                "matchFields": [expression("metadata.name", operator, self.choice(self.node_names))]
            }
        options = [
            expression(ZONE, self.choice(["In", "NotIn"]), *self.sample(["za", "zb", "zc"], 2)),
            expression("rack", self.choice(["Exists", "Exists", "DoesNotExist"])),
            expression("size", self.choice(["Gt", "Lt"]), str(self.randint(2, 8))),
        ]
        return {"matchExpressions": self.sample(options, self.randint(1, 2))}

    def node_preferences(self):
        return {
            PREFERRED: self.some(
                lambda: {"weight": self.randint(1, 100), "preference": self.node_term()}, 3
            )
        }

    def selecting(self, likely_app):
        selector = self.choices(
            [
                {"matchLabels": {"app": likely_app}},
                {"matchExpressions": [expression("app", "In", *self.sample(APPS, 2))]},
                {"matchExpressions": [expression("app", "NotIn", *self.sample(APPS, 4))]},
                {},
                None,
            ],
            [12, 3, 2, 0.5, 0.5],
        )[0]
        keys = {"matchLabelKeys": ["version"]} if selector is not None and self.maybe(0.2) else {}
        return {"labelSelector": selector} | keys

    def pod_term(self, keys):
        term = {"topologyKey": self.choice(keys)} | self.selecting(self.choice(APPS))
        if term["labelSelector"] and "matchLabelKeys" not in term and self.maybe(0.1):
            term["mismatchLabelKeys"] = ["version"]
        if self.maybe(0.2):
            term["namespaces"] = self.sample(list(NAMESPACES), self.randint(1, 2))
        if self.maybe(0.2):
            term["namespaceSelector"] = self.choice(
                [{}, {"matchLabels": {"tier": self.choice("ab")}}]
            )
        return term

    def spread(self, key, when):
        constraint = {"maxSkew": self.randint(1, 3), "topologyKey": key, "whenUnsatisfiable": when}
        if when == "DoNotSchedule" and self.maybe(0.2):
            constraint["minDomains"] = self.randint(2, 5)
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            if self.maybe(0.4):
                constraint[policy] = self.choice(["Honor", "Ignore"])
        return constraint
