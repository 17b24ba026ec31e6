"""EC2: moto keeps the network; we add its refusals, launch templates and instances."""
