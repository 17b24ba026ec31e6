//! The security groups of the control plane and the nodes, and what may pass between them.

use super::Drawing;
use super::network::Network;
use crate::blueprint::Need;
use crate::graph::{Input, Key};
use crate::provider::aws::Tags;
use crate::provider::aws::ec2::{Peer, SecurityGroup, SecurityGroupRule, Traffic};
use crate::spec::Cidr;
use crate::spec::eks::{Direction, FirewallRule, Protocol};

pub struct Firewall {
    pub control_plane: Group,
    pub nodes: Group,
    /// The rules without which nodes do not work.
    pub essential_rules: Vec<Key>,
}

#[derive(Clone)]
pub struct Group {
    name: &'static str,
    pub id: Input<String>,
}

/// The other end of a rule, with its name in the rule's key.
struct End(String, Peer);

impl Group {
    fn end(&self) -> End {
        End(self.name.to_owned(), Peer::Group(self.id.clone()))
    }
}

const EVERYTHING_IN: Traffic = Traffic { direction: Direction::Ingress, protocol: Protocol::All, ports: None };

fn tcp_in(port: u16) -> Traffic {
    Traffic { protocol: Protocol::Tcp, ports: Some((port, port)), ..EVERYTHING_IN }
}

impl Drawing<'_> {
    pub(super) fn firewall(&mut self, network: &Network) -> Firewall {
        let control_plane = self.security_group("control-plane", network, self.named_tags("control-plane"));
        // Nodes get this group instead of the one that EKS makes, as the load balancer controller wants exactly
        // one group with the cluster's tag on each interface.
        let mut tags = self.named_tags("nodes");
        tags.insert(self.cluster_tag(), "owned".to_owned());
        let nodes = self.security_group("nodes", network, tags);
        self.blueprint.output("nodeSecurityGroup", &nodes.id);

        let essential_rules = vec![
            self.allow(&control_plane, tcp_in(443), nodes.end(), "Nodes and pods to the API server"),
            self.allow(&nodes, tcp_in(443), control_plane.end(), "API server to extension servers"),
            self.allow(&nodes, tcp_in(10250), control_plane.end(), "API server to kubelets"),
            self.allow(&nodes, EVERYTHING_IN, nodes.end(), "Nodes and pods to each other"),
        ];
        let firewall = Firewall { control_plane, nodes, essential_rules };
        for (name, rule) in &self.eks.firewall.nodes.rules {
            self.users_rule(&firewall, name, rule);
        }
        for need in &self.inputs.needs {
            if let Need::WebhookPort(port) = need {
                self.open_webhook_port(&firewall, *port);
            }
        }
        firewall
    }

    pub(super) fn open_webhook_port(&mut self, firewall: &Firewall, port: u16) -> Key {
        self.allow(&firewall.nodes, tcp_in(port), firewall.control_plane.end(), "API server to webhooks")
    }

    fn security_group(&mut self, name: &'static str, network: &Network, tags: Tags) -> Group {
        let description = format!("EKS cluster {}: {name}", self.name);
        let group = SecurityGroup { scope: self.scope(), vpc: network.vpc.clone(), description, tags };
        Group { name, id: self.graph.add(format!("firewall/{name}"), group).handle().id() }
    }

    fn users_rule(&mut self, firewall: &Firewall, name: &str, rule: &FirewallRule) {
        let ports = rule.ports().map(|ports| ports.into_inner());
        let traffic = Traffic { direction: rule.direction, protocol: rule.protocol, ports };
        // EC2 gives every new group this rule.
        let is_there =
            |cidr: Cidr| cidr == Cidr::ANYWHERE && traffic == Traffic { direction: Direction::Egress, ..EVERYTHING_IN };
        let ranges =
            rule.cidrs.iter().filter(|cidr| !is_there(**cidr)).map(|cidr| End(cidr.to_string(), Peer::Cidr(*cidr)));
        let groups =
            [rule.control_plane.then(|| firewall.control_plane.end()), rule.nodes.then(|| firewall.nodes.end())];
        for end in ranges.chain(groups.into_iter().flatten()) {
            self.allow(&firewall.nodes, traffic, end, rule.description(name));
        }
    }

    /// The key spells out what the rule allows, so all who want the same traffic share one rule, as EC2 demands.
    fn allow(&mut self, group: &Group, traffic: Traffic, End(other, peer): End, description: &str) -> Key {
        let protocol = match traffic.protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Icmp => "icmp",
            Protocol::All => "all",
        };
        let ports = match traffic.ports {
            Some((first, last)) if first == last => format!("-{first}"),
            Some((first, last)) => format!("-{first}-{last}"),
            None => String::new(),
        };
        let way = if traffic.direction == Direction::Ingress { "from" } else { "to" };
        let key = Key::from(format!("firewall/{}/{protocol}{ports}-{way}-{other}", group.name));
        if self.graph.get(&key).is_none() {
            let (scope, group, description) = (self.scope(), group.id.clone(), description.to_owned());
            self.graph
                .add(key.clone(), SecurityGroupRule { scope, group, traffic, peer, description, tags: self.tags() });
        }
        key
    }
}
