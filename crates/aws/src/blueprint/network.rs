//! A VPC with a public and a private subnet in each zone, and a route to the internet.

use ipnet::Ipv4Net;
use meshwright_core::graph::{Input, Key};
use meshwright_spec::eks::{NatGateways, NewVpc};
use meshwright_spec::{Cidr, eks};

use super::Drawing;
use crate::ec2::{Address, Gateway, InternetGateway, NatGateway, RouteTable, Subnet, Vpc, WantedTypes, Zones};

pub const PUBLIC_ROLE_TAG: &str = "kubernetes.io/role/elb";
pub const INTERNAL_ROLE_TAG: &str = "kubernetes.io/role/internal-elb";

const ZONES_KEY: &str = "network/zones";
const ZONES_FIELD: &str = "spec.eks.network.create.zones";
const CIDR_FIELD: &str = "spec.eks.network.create.cidr";

pub struct Network {
    pub vpc: Input<String>,
    pub control_plane_subnets: Input<Vec<String>>,
    /// The spec field that decides the control plane's zones, which cannot change.
    pub subnets_field: &'static str,
    pub node_subnets: Input<Vec<String>>,
    /// For nodes with public addresses, where those need other subnets.
    pub public_node_subnets: Option<Input<Vec<String>>>,
    /// What finds out that a VPC of the user's is fit, before anything is put in it.
    pub checked_by: Option<Key>,
    /// What cannot be deleted while a load balancer is left.
    pub under_load_balancers: Vec<Key>,
    /// What nodes need to reach the internet.
    pub routes: Vec<Key>,
    /// The NAT gateways' addresses, as ranges.
    pub egress: Input<Vec<String>>,
}

#[derive(Clone, Copy)]
enum Tier {
    Public,
    Private,
}

impl Tier {
    fn name(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Private => "private",
        }
    }

    /// The tag by which the load balancer controller finds the tier's subnets.
    fn role_tag(self) -> &'static str {
        match self {
            Self::Public => PUBLIC_ROLE_TAG,
            Self::Private => INTERNAL_ROLE_TAG,
        }
    }

    /// Pods take addresses from the private subnets, so each of up to six gets an eighth of the VPC. The public
    /// ones share the seventh eighth, and the last stays free. No range depends on the number of zones.
    fn range(self, vpc: Cidr, zone: usize) -> Option<Cidr> {
        let eighth = |range: Ipv4Net, index| range.subnets(range.prefix_len() + 3).ok()?.nth(index);
        match self {
            Self::Private => eighth(vpc.0, zone).map(Cidr),
            Self::Public => eighth(eighth(vpc.0, 6)?, zone).map(Cidr),
        }
    }
}

impl Drawing<'_> {
    pub(super) fn network(&mut self) -> Network {
        match &self.eks.network {
            eks::Network::Create(wanted) => self.new_vpc(wanted),
            eks::Network::Existing(given) => self.existing_vpc(given),
            eks::Network::DefaultVpc(wanted) => self.default_vpc(wanted.zones),
        }
    }

    fn new_vpc(&mut self, wanted: &NewVpc) -> Network {
        let count = usize::from(wanted.zones);
        // The zones are chosen once, so later node groups do not change what was asked of them.
        let chosen = self.inputs.inventory.reached::<Zones>(ZONES_KEY);
        let instance_types = chosen.map_or_else(|| WantedTypes::of(self.eks), |chosen| chosen.instance_types);
        let zones = self.graph.add(ZONES_KEY, Zones { scope: self.scope(), count, instance_types }).handle().names();
        let vpc = Vpc { scope: self.scope(), cidr: wanted.cidr, tags: self.named_tags("vpc") };
        let vpc = self.graph.add("network/vpc", vpc).spec_field("cidr", CIDR_FIELD).handle().id();

        let gateway = InternetGateway { scope: self.scope(), vpc: vpc.clone(), tags: self.named_tags("internet") };
        let gateway = self.graph.add("network/internet-gateway", gateway).handle();
        let mut under_load_balancers = vec![Key::from(&gateway)];
        let [public, private] = [Tier::Public, Tier::Private].map(|tier| {
            let ranges = (0..count).map_while(|zone| tier.range(wanted.cidr, zone));
            let subnets = ranges.enumerate().map(|(zone, cidr)| {
                let part = format!("{}-{}", tier.name(), zone + 1);
                let mut tags = self.named_tags(&part);
                tags.insert(tier.role_tag().to_owned(), "1".to_owned());
                let subnet = Subnet { scope: self.scope(), vpc: vpc.clone(), cidr, zone: zones.at(zone), tags };
                let subnet = self.graph.add(format!("network/subnet/{part}"), subnet).handle();
                under_load_balancers.push(Key::from(&subnet));
                subnet.id()
            });
            subnets.collect::<Vec<_>>()
        });

        let mut routes = vec![self.route_table("public", &vpc, Gateway::Internet(gateway.id()), &public)];
        let nat_count = if wanted.nat_gateways == NatGateways::PerZone { count } else { 1 };
        let nat_subnets = public.iter().take(nat_count).enumerate();
        let (nats, egress): (Vec<_>, Vec<_>) =
            nat_subnets.map(|(zone, subnet)| self.nat_gateway(zone + 1, subnet, Key::from(&gateway))).unzip();
        // A table per zone even with one gateway, so that adding gateways only changes routes.
        for (zone, (subnet, nat)) in private.iter().zip(nats.iter().cycle()).enumerate() {
            let (part, subnets) = (format!("private-{}", zone + 1), std::slice::from_ref(subnet));
            routes.push(self.route_table(&part, &vpc, Gateway::Nat(nat.clone()), subnets));
        }

        self.blueprint.resolve("zones", zones);
        self.blueprint.output("vpcId", &vpc);
        self.blueprint.output("publicSubnets", &public);
        self.blueprint.output("privateSubnets", &private);
        Network {
            vpc,
            control_plane_subnets: Input::list(private.clone()),
            subnets_field: ZONES_FIELD,
            node_subnets: Input::list(private),
            public_node_subnets: Some(Input::list(public)),
            checked_by: None,
            under_load_balancers,
            routes,
            egress: Input::list(egress),
        }
    }

    /// Gives the gateway's id, and its address as a range.
    fn nat_gateway(&mut self, number: usize, subnet: &Input<String>, internet: Key) -> (Input<String>, Input<String>) {
        let tags = self.named_tags(&format!("nat-{number}"));
        let address = Address { scope: self.scope(), tags: tags.clone() };
        let address = self.graph.add(format!("network/address/{number}"), address).handle();
        let nat = NatGateway { scope: self.scope(), subnet: subnet.clone(), address: address.id(), tags };
        let nat = self.graph.add(format!("network/nat-gateway/{number}"), nat).after(internet).handle();
        (nat.id(), Input::concat([address.ip(), "/32".into()]))
    }

    fn route_table(
        &mut self,
        part: &str,
        vpc: &Input<String>,
        default_route: Gateway,
        subnets: &[Input<String>],
    ) -> Key {
        let (subnets, tags) = (Input::list(subnets.to_vec()), self.named_tags(part));
        let table = RouteTable { scope: self.scope(), vpc: vpc.clone(), default_route, subnets, tags };
        Key::from(&self.graph.add(format!("network/route-table/{part}"), table).handle())
    }
}
