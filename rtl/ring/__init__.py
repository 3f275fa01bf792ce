"""The ring core. ``intesn.hardware.plans.ring.RingPlan`` defines its terms and sizes."""
